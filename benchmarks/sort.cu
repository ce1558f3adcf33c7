#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <algorithm>
#include <random>

#include <twinmem/thrust.hpp>

#include "harness.hpp"

namespace bench {
namespace {

using benchmark::State;

constexpr int sorts = 100;

/// Each sort starts from the same random keys, whose copy is timed too. `cudaMalloc` is quick when one of the
/// driver's 2 MiB pages has room, as it does beside small vectors of its own, and slow when it must map a
/// page.
template <class Keys, class Policy>
void time_sorts(State& state, std::size_t count, const Policy& policy_on) {
  std::vector<unsigned> values(count);
  std::ranges::generate(values, std::mt19937(1));
  const Keys shuffled = values;
  Keys keys = values;
  const twinmem::OwnedStream stream;
  repeat(state, [&] {
    for (int i = 0; i < sorts; ++i) {
      check(cudaMemcpyAsync(keys.data().get(), shuffled.data().get(), values.size() * sizeof(unsigned),
                            cudaMemcpyDefault, stream.native()));
      thrust::sort(policy_on(stream), keys.begin(), keys.end());
    }
    stream.wait();
  });
}

}  // namespace

void add_sort_contest() {
  const auto pooled = [](twinmem::Stream stream) { return twinmem::thrust_policy(stream); };
  const auto standard = [](twinmem::Stream stream) {
#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA
    return thrust::cuda::par_nosync.on(stream.native());
#else
    return stream.wait(), thrust::device;
#endif
  };
  using Plain = thrust::device_vector<unsigned>;
  using Pooled = thrust::device_vector<unsigned, twinmem::ThrustAllocator<unsigned>>;
  const auto contest = [&](const std::string& name, std::size_t count, const char* target) {
    add({"`thrust::sort` of " + name + " keys",
         1,
         {{"twinmem", [=](State& state) { time_sorts<Pooled>(state, count, pooled); }},
          {"default allocator", [=](State& state) { time_sorts<Plain>(state, count, standard); }, target},
          {"default allocator for temporaries only",
           [=](State& state) { time_sorts<Pooled>(state, count, standard); }}},
         sorts});
  };
  contest("100,000", 100000, "1.5");
  contest("1,000,000", 1000000, "");
}

}  // namespace bench
