// The files of kernels share these helpers. Only nvcc compiles this header.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

// This attribute lets a kernel index its arguments without copying them. CUDA 12 still builds for cards that
// lack it.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define GRID_CONSTANT
#else
#define GRID_CONSTANT __grid_constant__
#endif

namespace twinmem::detail::cuda {

inline constexpr unsigned block_threads = 256;
inline constexpr unsigned warp_threads = 32;

__device__ inline std::size_t thread_along_x() {
  return std::size_t{blockIdx.x} * block_threads + threadIdx.x;
}
__device__ inline std::size_t threads_along_x() { return std::size_t{gridDim.x} * block_threads; }

/// Calls `work` with a value of the widest word that divides `bits`.
template <class Work>
__device__ void with_word(std::uintptr_t bits, const Work& work) {
  if (bits % 16 == 0) {
    work(uint4{});
  } else if (bits % 8 == 0) {
    work(uint2{});
  } else if (bits % 4 == 0) {
    work(std::uint32_t{});
  } else if (bits % 2 == 0) {
    work(std::uint16_t{});
  } else {
    work(std::uint8_t{});
  }
}

inline unsigned blocks_for(std::size_t bytes, std::size_t word_bytes, unsigned most) {
  const std::size_t tile = block_threads * word_bytes;
  return static_cast<unsigned>(std::clamp<std::size_t>((bytes + tile - 1) / tile, 1, most));
}

/// Launches `block_threads` threads in each block.
cudaError_t launch_kernel(const void* kernel, dim3 grid, void** arguments, cudaStream_t stream);

template <class... Arguments>
cudaError_t launch(void (*kernel)(Arguments...), dim3 grid, cudaStream_t stream,
                   const std::type_identity_t<Arguments>&... arguments) {
  void* addresses[] = {const_cast<void*>(static_cast<const void*>(&arguments))...};
  return launch_kernel(reinterpret_cast<const void*>(kernel), grid, addresses, stream);
}

/// Loads kernels, as their first launches would.
template <class... Kernels>
cudaError_t load(Kernels*... kernels) {
  for (const void* kernel : {reinterpret_cast<const void*>(kernels)...}) {
    cudaFuncAttributes attributes;
    if (const cudaError_t status = cudaFuncGetAttributes(&attributes, kernel); status != cudaSuccess)
      return status;
  }
  return cudaSuccess;
}

cudaError_t load_large_box_kernels();
cudaError_t load_packing_kernels();
cudaError_t load_partition_kernels();
cudaError_t load_pass_kernels();

}  // namespace twinmem::detail::cuda
