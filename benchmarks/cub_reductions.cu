#include "cub_reductions.hpp"

#ifndef __clang_analyzer__  // For clang-tidy, dev-scripts/cuda_for_clang.hpp declares these classes.
#include <thrust/iterator/counting_iterator.h>

#include <cub/device/device_reduce.cuh>
#include <cuda/std/functional>
#endif

namespace bench {
namespace {

template <class T>
struct Product {
  const T* first;
  const T* second;
  __device__ T operator()(int i) const { return first[i] * second[i]; }
};

template <class T>
struct Square {
  __device__ T operator()(T value) const { return value * value; }
};

}  // namespace

template <class T>
CubReductions<T>::CubReductions(int count, cudaStream_t stream)
    : count_(count), stream_(stream), scratch_(raw_device(scratch_bytes_)) {}

template <class T>
void CubReductions<T>::sum(const T* values, T* result) {
  check(cub::DeviceReduce::Sum(scratch_.get(), scratch_bytes_, values, result, count_, stream_));
}

template <class T>
void CubReductions<T>::dot(const T* first, const T* second, T* result) {
  check(cub::DeviceReduce::TransformReduce(scratch_.get(), scratch_bytes_, thrust::counting_iterator<int>(0),
                                           result, count_, cuda::std::plus<T>(), Product<T>{first, second},
                                           T{0}, stream_));
}

template <class T>
void CubReductions<T>::sum_squares(const T* values, T* result) {
  check(cub::DeviceReduce::TransformReduce(scratch_.get(), scratch_bytes_, values, result, count_,
                                           cuda::std::plus<T>(), Square<T>(), T{0}, stream_));
}

template <class T>
void CubReductions<T>::max(const T* values, T* result) {
  check(cub::DeviceReduce::Max(scratch_.get(), scratch_bytes_, values, result, count_, stream_));
}

template <class T>
void CubReductions<T>::min(const T* values, T* result, std::int64_t* index) {
  check(cub::DeviceReduce::ArgMin(scratch_.get(), scratch_bytes_, values, result, index, count_, stream_));
}

template class CubReductions<float>;
template class CubReductions<double>;

}  // namespace bench
