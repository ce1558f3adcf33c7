#include "mesh_work.hpp"

namespace bench {
namespace {

__global__ void pairs_kernel(double* values, const IndexPair* pairs, std::size_t count, std::size_t plane) {
  const std::size_t i = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  if (i >= count) return;
  const IndexPair pair = pairs[i];
  double read[patch_components];  // NOLINT(*-avoid-c-arrays)
  for (std::size_t c = 0; c < patch_components; ++c) read[c] = values[pair.from + (c * plane)];
  for (std::size_t c = 0; c < patch_components; ++c) values[pair.to + (c * plane)] = read[c];
}

}  // namespace

void copy_pairs(double* values, const IndexPair* pairs, std::size_t count, std::size_t plane,
                cudaStream_t stream) {
  constexpr unsigned threads = 256;
  pairs_kernel<<<static_cast<unsigned>((count + threads - 1) / threads), threads, 0, stream>>>(values, pairs,
                                                                                               count, plane);
  check(cudaGetLastError());
}

}  // namespace bench
