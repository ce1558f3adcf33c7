// The baselines for patches and particles.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "harness.hpp"

namespace bench {

inline constexpr int patch_components = 5;
inline constexpr int particle_arrays = 7;

/// Of one ghost's first component, and of the cell that it copies.
struct IndexPair {
  std::uint32_t to, from;
};

/// The floor for patches in one array: a thread for each ghost. Its components are `plane` values apart.
void copy_pairs(double* values, const IndexPair* pairs, std::size_t count, std::size_t plane,
                cudaStream_t stream);

struct ParticleArrays {
  double* array[particle_arrays];  // NOLINT(*-avoid-c-arrays): a kernel argument
};

/// With Thrust, orders the indices so that those with rank 0 come first, and gathers every array by them.
/// Gives how many stay.
std::size_t partition_and_gather(const int* ranks, std::size_t count, int* order, const ParticleArrays& from,
                                 const ParticleArrays& to, std::optional<twinmem::Stream> pooled_on);

}  // namespace bench
