#include <thrust/gather.h>
#include <thrust/partition.h>
#include <thrust/sequence.h>

#include <twinmem/thrust.hpp>

#include "mesh_work.hpp"

namespace bench {
namespace {

struct Stays {
  const int* ranks;
  TWINMEM_PORTABLE bool operator()(int index) const { return ranks[index] == 0; }
};

}  // namespace

std::size_t partition_and_gather(const int* ranks, std::size_t count, int* order, const ParticleArrays& from,
                                 const ParticleArrays& to, twinmem::Stream stream) {
  const auto policy = [&] { return twinmem::thrust_policy(stream); };  // so its temporaries are pooled too
  thrust::sequence(policy(), order, order + count);
  const int* const leavers = thrust::partition(policy(), order, order + count, Stays{ranks});
  for (int i = 0; i < particle_arrays; ++i)
    thrust::gather(policy(), order, order + count, from.array[i], to.array[i]);
  return static_cast<std::size_t>(leavers - order);
}

}  // namespace bench
