// These functions launch kernels on the current device. Each returns its launch's status.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <span>

#include "backend/arena_command.hpp"
#include "communication/communication_api.hpp"
#include "cuda/graph_builder.hpp"

namespace twinmem::detail::cuda {

/// Says whether `launch_boxes` can write the table's completion flag. Every block of threads then pays for a
/// fence and an atomic operation, so a large launch leaves the flag to a stream memory operation.
inline bool kernel_writes_flag(const BoxTable& table) {
  constexpr std::size_t most_boxes = 128;
  constexpr std::size_t most_bytes = std::size_t{1} << 20U;
  return table.completion.counter != nullptr && table.kernel == BoxKernel::Faces &&
         table.count <= most_boxes && table.count * table.largest_bytes <= most_bytes;
}

/// There may be up to `max_copies_per_launch`. Each copy must be smaller than 4 GiB.
cudaError_t launch_copies(std::span<const Copy> copies, cudaStream_t stream);
cudaError_t launch_box(const BoxCopy& box, void* to, void* from, cudaStream_t stream);
cudaError_t launch_boxes(const BoxTable& table, std::span<void* const> bases, cudaStream_t stream);
cudaError_t launch_reduction(const RowReduction& reduction, std::size_t values, std::span<void* const> bases,
                             cudaStream_t stream);
/// There may be up to `max_jobs_per_launch`.
cudaError_t launch_packing(Packing direction, std::span<const PackJob> jobs, cudaStream_t stream);
cudaError_t launch_command(const ArenaCommand& command, cudaStream_t stream);
cudaError_t launch_pass(const FieldPass& pass, cudaStream_t stream);
cudaError_t launch_partition(const Partition& partition, cudaStream_t stream);
cudaError_t launch_fill(void* to, std::size_t bytes, std::span<const std::byte> pattern, cudaStream_t stream);

cudaError_t launch_signal(const RoundSignal& signal, cudaStream_t stream);

/// Makes this thread's launches go into that empty graph, for as long as the result lives.
std::unique_ptr<GraphBuilder> make_graph_builder(cudaGraph_t graph);

/// Loads all kernels, as their first launches would.
cudaError_t load_kernels();

}  // namespace twinmem::detail::cuda
