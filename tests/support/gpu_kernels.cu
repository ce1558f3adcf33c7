#include <stdexcept>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

__global__ void take_kernel(Requests requests) {
  const std::size_t i = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  if (i < requests.count) requests.results[i] = requests.arena.allocate<char>(requests.bytes);
}

__global__ void transform_kernel(Transform t) {
  for (std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < t.count;
       i += std::size_t{gridDim.x} * blockDim.x) {
    t.to[i] = static_cast<std::uint8_t>(t.from[i] * t.times + t.plus);
  }
}

__global__ void spin_kernel(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) __nanosleep(500);
}

void require_launched() {
  const cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

[[maybe_unused]] const bool registered = [] {
  gpu_kernels().transform = [](const Transform& transform, cudaStream_t stream) {
    transform_kernel<<<64, 256, 0, stream>>>(transform);
    require_launched();
  };
  gpu_kernels().take = [](const Requests& requests, CUstream_st* stream) {
    take_kernel<<<static_cast<unsigned>((requests.count + 127) / 128), 128, 0, stream>>>(requests);
  };
  gpu_kernels().spin = [](int microseconds, cudaStream_t stream) {
    spin_kernel<<<1, 1, 0, stream>>>(1500LL * microseconds);
    require_launched();
  };
  return true;
}();

}  // namespace
}  // namespace twinmem::test
