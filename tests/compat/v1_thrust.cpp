#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <twinmem/thrust.hpp>

#include "expect.h"

int main() try {
  const twinmem::OwnedStream stream;
  const twinmem::ThrustAllocator<int> allocator("keys");
  thrust::device_vector<int, twinmem::ThrustAllocator<int>> keys(3, 2, allocator);
  keys[2] = 1;
  thrust::sort(twinmem::thrust_policy(stream), keys.begin(), keys.end());
  stream.wait();
  EXPECT(keys[0] == 1 && thrust::is_sorted(twinmem::thrust_policy(), keys.begin(), keys.end()));
  EXPECT(twinmem::MemoryManager::instance().label(keys.data().get()) == allocator.label());
  EXPECT(twinmem::ThrustAllocator<char>().label().empty());
} catch (const std::exception& error) {
  puts(error.what());
  return 1;
}
