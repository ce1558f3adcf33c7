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

using Plain = thrust::device_vector<unsigned>;
using Pooled = thrust::device_vector<unsigned, twinmem::ThrustAllocator<unsigned>>;

/// Whether each sort returns only when it is done.
enum class Waits : bool { No, Yes };

/// Each sort starts from the same random keys, whose copy is timed too.
template <class Keys, class Sort>
void time_sorts(State& state, std::size_t count, const Sort& sort) {
  std::vector<unsigned> values(count);
  std::ranges::generate(values, std::mt19937(1));
  const Keys shuffled = values;
  Keys keys = values;
  const twinmem::OwnedStream stream;
  repeat(state, [&] {
    for (int i = 0; i < sorts; ++i) {
      check(cudaMemcpyAsync(keys.data().get(), shuffled.data().get(), values.size() * sizeof(unsigned),
                            cudaMemcpyDefault, stream.native()));
      sort(keys, stream);
    }
    stream.wait();
  });
}

void sort_pooled(State& state, std::size_t count, Waits waits) {
  time_sorts<Pooled>(state, count, [=](Pooled& keys, twinmem::Stream stream) {
    thrust::sort(twinmem::thrust_policy(stream), keys.begin(), keys.end());
    if (waits == Waits::Yes) stream.wait();
  });
}

/// Temporaries come from `cudaMalloc` under the default policy, and from `cudaMallocAsync` under
/// `par_nosync`.
void sort_plain(State& state, std::size_t count, [[maybe_unused]] Waits waits) {
  time_sorts<Plain>(state, count, [=](Plain& keys, twinmem::Stream stream) {
#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA
    if (waits == Waits::No) {
      return thrust::sort(thrust::cuda::par_nosync.on(stream.native()), keys.begin(), keys.end());
    }
    thrust::sort(thrust::cuda::par.on(stream.native()), keys.begin(), keys.end());
#else
    stream.wait();
    thrust::sort(keys.begin(), keys.end());
#endif
  });
}

void add_sorts(const std::string& keys, std::size_t count, Waits waits) {
  add({"`thrust::sort` of " + keys,
       1,
       {{"twinmem", [=](State& state) { sort_pooled(state, count, waits); }},
        {waits == Waits::Yes ? "default allocator" : "`par_nosync`",
         [=](State& state) { sort_plain(state, count, waits); }}},
       sorts});
}

}  // namespace

void add_sort_contest() {
  add_sorts("100,000 keys", 100000, Waits::Yes);
  add_sorts("1,000,000 keys", 1000000, Waits::Yes);
  add_sorts("100,000 keys, without waiting", 100000, Waits::No);
}

}  // namespace bench
