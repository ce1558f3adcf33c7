// Clang 19 cannot read the CUDA 13 toolkit's device headers. This declares enough for it to lint kernels.
#pragma once
#pragma clang system_header

#include <stdlib.h>

#define __CUDACC__
#include <__clang_cuda_builtin_vars.h>
#undef __CUDACC__
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __grid_constant__
#include <cuda_runtime_api.h>

extern "C" cudaError_t cudaConfigureCall(dim3, dim3, size_t = 0, cudaStream_t = nullptr);
extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, void* = nullptr);
__device__ unsigned min(unsigned, unsigned);
__device__ unsigned max(unsigned, unsigned);
__device__ size_t min(size_t, size_t);
template <class T>
__device__ T __shfl_xor_sync(unsigned, T, int);
__device__ void __syncwarp();
__device__ long long clock64();
__device__ unsigned long long atomicAdd(unsigned long long*, unsigned long long);
__device__ unsigned long long atomicExch(unsigned long long*, unsigned long long);
__device__ unsigned atomicAdd(unsigned*, unsigned);
__device__ int atomicAdd(int*, int);
__device__ double sin(double);
__device__ double fabs(double);
__device__ double atomicAdd(double*, double);
__device__ double __shfl_down_sync(unsigned, double, unsigned);
__device__ unsigned __ballot_sync(unsigned, int);
__device__ unsigned __popc(unsigned);
__device__ unsigned atomicInc(unsigned*, unsigned);
__device__ void __threadfence();
__device__ void __threadfence_system();
__device__ void* malloc(size_t);
__device__ void free(void*);
#define __CUDACC__
__device__ void __nanosleep(unsigned);

// These are the parts of CUB that backends/cuda/partition.cu uses.
namespace cub {
enum BlockScanAlgorithm { BLOCK_SCAN_WARP_SCANS };
template <class T, int Threads>
struct BlockReduce {
  struct TempStorage {};
  __device__ BlockReduce(TempStorage&);
  __device__ T Sum(T);
};
template <class T, int Threads, BlockScanAlgorithm>
struct BlockScan {
  struct TempStorage {};
  __device__ BlockScan(TempStorage&);
  __device__ void ExclusiveSum(T, T&);
  __device__ void ExclusiveSum(T, T&, T&);
};
template <int Threads, int Bits, bool Descending>
struct BlockRadixRankMatch {
  struct TempStorage {};
  __device__ BlockRadixRankMatch(TempStorage&);
  template <class Key, int Items, class DigitExtractor>
  __device__ void RankKeys(Key (&)[Items], int (&)[Items], DigitExtractor, int (&)[1]) {}
};
}  // namespace cub

// These are the parts of CUB, Thrust and libcu++ that benchmarks/cub_reductions.cu uses.
namespace cub {
struct DeviceReduce {
  static cudaError_t Sum(const auto&...);
  static cudaError_t Max(const auto&...);
  static cudaError_t ArgMin(const auto&...);
  static cudaError_t TransformReduce(const auto&...) { return cudaSuccess; }
};
}  // namespace cub
namespace thrust {
template <class T>
struct counting_iterator {
  counting_iterator(T);
};
}  // namespace thrust
namespace cuda::std {
template <class T>
struct plus {};
}  // namespace cuda::std
