// One source for CPU and GPU: a loop is a kernel on the cuda backend, and work on the stream on the others.
#pragma once

#include <cstddef>

#include <twinmem/twinmem.hpp>

namespace example {

#ifdef __CUDACC__
template <class Body>
__global__ void loop_kernel(std::size_t count, Body body) {
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) body(i);
}

inline void check_launch() {
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess)
    throw twinmem::Error(cudaGetErrorString(status));
}
#endif

/// Calls `body(i)` for each i below `count`, in stream order.
template <class Body>
void parallel_for(std::size_t count, twinmem::Stream stream, const Body& body) {
  if (count == 0) return;
#ifdef __CUDACC__
  if (twinmem::MemoryManager::instance().backend() == "cuda") {
    constexpr unsigned threads = 256;
    loop_kernel<<<static_cast<unsigned>((count + threads - 1) / threads), threads, 0, stream.native()>>>(
        count, body);
    check_launch();
    return;
  }
#endif
  stream.enqueue([=] {
    for (std::size_t i = 0; i < count; ++i) body(i);
  });
}

}  // namespace example
