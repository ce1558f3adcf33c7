#pragma once

#include <functional>
#include <memory>
#include <span>

#include "backend/graph_api.hpp"
#include "communication/box_table.hpp"
#include "communication/field_pass.hpp"
#include "communication/flags.hpp"
#include "communication/packing.hpp"
#include "communication/partition.hpp"
#include "communication/row_reduction.hpp"
#include "communication/shared_memory.hpp"

namespace twinmem::detail {

/// The part of a `Backend` that only the MPI library uses. It is implemented beside the other parts, because
/// it needs their private copy of the CUDA runtime, or their simulated device.
class CommunicationApi : public Interface {
 public:
  /// Allocates device memory that other processes can open. Returns null if there is no room, or if the
  /// backend cannot share memory.
  virtual void* allocate_shared(std::size_t bytes, int device, SharedHandle& handle) = 0;
  virtual void deallocate_shared(void* memory, int device) noexcept = 0;
  /// Returns null if kernels on `device` cannot reach the memory. It must be closed before its owner frees
  /// it.
  virtual void* open_shared(const SharedHandle& handle, int device) = 0;
  virtual void close_shared(void* memory, int device) noexcept = 0;

  // The tables of these launches are in device memory, and must stay there until the stream has passed them.

  /// Copies all the boxes in one launch.
  virtual void copy_boxes(const BoxTable& table, std::span<void* const> bases, NativeStream stream) = 0;
  /// `values` is at least the number of values that the reduction writes.
  virtual void reduce(const RowReduction& reduction, std::size_t values, std::span<void* const> bases,
                      NativeStream stream) = 0;
  virtual void run_pass(const FieldPass& pass, NativeStream stream) = 0;
  /// Runs up to `max_jobs_per_launch` jobs in one launch.
  virtual void pack(Packing direction, std::span<const PackJob> jobs, NativeStream stream) = 0;
  virtual void run_partition(const Partition& partition, NativeStream stream) = 0;
  /// Loads every kernel now. A kernel's first launch would otherwise wait for all streams.
  virtual void load_kernels(int /*device*/) {}

  /// Returns true if the device's streams can take the three calls that follow.
  virtual bool supports_stream_mem_ops(int device) = 0;
  virtual void queue_stream_mem_ops(std::span<const StreamMemOp> steps, NativeStream stream) = 0;
  virtual void signal_round(const RoundSignal& signal, NativeStream stream) = 0;
  /// Returns a graph of the launches and stream memory operations that `work` gives to `stream`, which
  /// nothing else may be using. They do not run.
  virtual std::unique_ptr<GraphExec> build_graph(NativeStream stream, const std::function<void()>& work) = 0;

  /// Makes a simulated stream run by itself from now on, because other processes depend on it.
  virtual void let_simulated_stream_run(NativeStream /*stream*/) {}
};

}  // namespace twinmem::detail
