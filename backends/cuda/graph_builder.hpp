#pragma once

#include <span>

#include "cuda/driver.hpp"

namespace twinmem::detail::cuda {

/// Collects a thread's launches and stream memory operations as a chain of graph nodes, in place of running
/// them. Unlike a capture, building a graph in this way cannot disturb another thread's
/// `cudaDeviceSynchronize`.
class GraphBuilder {
 public:
  GraphBuilder() noexcept { current() = this; }
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;
  virtual ~GraphBuilder() { current() = nullptr; }

  /// Returns this thread's builder, or null.
  static GraphBuilder*& current() noexcept {
    thread_local GraphBuilder* builder = nullptr;
    return builder;
  }

  virtual cudaError_t add_kernel(const void* kernel, unsigned blocks_x, unsigned blocks_y,
                                 void** arguments) = 0;
  virtual CUresult add_memory_operations(std::span<CUstreamBatchMemOpParams> operations) = 0;
};

}  // namespace twinmem::detail::cuda
