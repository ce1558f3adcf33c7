// A sum that stays on the device, for every backend.
#pragma once

#ifdef __CUDACC__
#include <cub/block/block_reduce.cuh>
#endif

#include "common/parallel.hpp"

namespace poisson {

#ifdef __CUDACC__
inline constexpr unsigned sum_threads = 256;

template <class Term>
__global__ void sum_kernel(std::size_t count, Term term, double* sum_of_each_block) {
  double part = 0;
  for (std::size_t i = blockIdx.x * sum_threads + threadIdx.x; i < count; i += gridDim.x * sum_threads)
    part += term(i);
  part = cub::BlockReduce<double, sum_threads>().Sum(part);
  if (threadIdx.x == 0) sum_of_each_block[blockIdx.x] = part;
}

struct Entry {
  const double* values;
  __device__ double operator()(std::size_t i) const { return values[i]; }
};
#endif

/// Sets `*sum`, on the device, to the sum of `term(i)` for each i below `count`, in stream order.
template <class Term>
void parallel_sum(std::size_t count, twinmem::Stream stream, double* sum, const Term& term) {
#ifdef __CUDACC__
  if (twinmem::MemoryManager::instance().backend() == "cuda") {
    constexpr unsigned blocks = 512;
    const twinmem::Temporary<double> parts(blocks, stream, "partial sums");
    sum_kernel<<<blocks, sum_threads, 0, stream.native()>>>(count, term, parts.data());
    sum_kernel<<<1, sum_threads, 0, stream.native()>>>(blocks, Entry{parts.data()}, sum);
    example::check_launch();
    return;
  }
#endif
  stream.enqueue([=] {
    *sum = 0;
    for (std::size_t i = 0; i < count; ++i) *sum += term(i);
  });
}

}  // namespace poisson
