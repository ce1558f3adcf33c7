// Compiled for Thrust's CUDA system, and for its host one.
#include <thrust/device_vector.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <twinmem/thrust.hpp>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

using Keys = thrust::device_vector<int, ThrustAllocator<int>>;

TEST(Thrust, VectorsAreLabelledBlocks) {
  Keys keys(1000, 3, ThrustAllocator<int>("keys"));
  keys.resize(5000, 4);
  EXPECT_EQ(keys[999] + keys[4999], 7);
  EXPECT_EQ(manager().label(thrust::raw_pointer_cast(keys.data())), "keys");
  EXPECT_EQ(manager().debug_count(), 1U);
}

TEST(Thrust, TemporaryStorageComesFromThePool) {
  const OwnedStream stream;
  Keys keys(100000);
  std::size_t upstream = 0;
  for (int round = 0; round < 20; ++round) {
    const auto policy = thrust_policy(round % 2 == 0 ? Stream(stream) : Stream());
    thrust::sequence(policy, keys.begin(), keys.end(), 100000, -1);
    thrust::sort(policy, keys.begin(), keys.end());
    Stream().wait();
    ASSERT_EQ(keys[1], 2);
    if (round == 9) upstream = manager().stats().upstream_allocations;
  }
  EXPECT_EQ(manager().stats().upstream_allocations, upstream);
  EXPECT_GE(manager().stats().peak_bytes, 2 * keys.size() * sizeof(int));
  EXPECT_EQ(manager().debug_count(), 1U);
}

}  // namespace
}  // namespace twinmem::test
