// Declares the baseline of the field reductions, which is CUB on dense arrays without ghosts.
#pragma once

#include <cstddef>
#include <cstdint>

#include "harness.hpp"

namespace bench {

/// Reduces device arrays of `count` floats or doubles on `stream`, in the precision of `T`. Results stay on
/// the device, and only the constructor allocates.
template <class T>
class CubReductions {
 public:
  CubReductions(int count, cudaStream_t stream);

  void sum(const T* values, T* result);
  void dot(const T* first, const T* second, T* result);
  void sum_squares(const T* values, T* result);
  void max(const T* values, T* result);
  void min(const T* values, T* result, std::int64_t* index);

 private:
  int count_;
  cudaStream_t stream_;
  std::size_t scratch_bytes_ = mib;  ///< CUB needs a few bytes for each thread block, and fails with too few.
  RawMemory scratch_;
};

}  // namespace bench
