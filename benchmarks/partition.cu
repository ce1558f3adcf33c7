#include <thrust/execution_policy.h>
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

template <class Policy>
std::size_t with_policy(const Policy& policy, const int* ranks, std::size_t count, int* order,
                        const ParticleArrays& from, const ParticleArrays& to) {
  thrust::sequence(policy, order, order + count);
  const int* const leavers = thrust::partition(policy, order, order + count, Stays{ranks});
  for (int i = 0; i < particle_arrays; ++i)
    thrust::gather(policy, order, order + count, from.array[i], to.array[i]);
  return static_cast<std::size_t>(leavers - order);
}

}  // namespace

std::size_t partition_and_gather(const int* ranks, std::size_t count, int* order, const ParticleArrays& from,
                                 const ParticleArrays& to, std::optional<twinmem::Stream> pooled_on) {
  return pooled_on ? with_policy(twinmem::thrust_policy(*pooled_on), ranks, count, order, from, to)
                   : with_policy(thrust::device, ranks, count, order, from, to);
}

}  // namespace bench
