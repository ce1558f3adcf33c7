// Temporaries that a kernel uses, and arrays that grow.
#include <vector>

#include "malloc_async.hpp"

namespace bench {
namespace {

using benchmark::State;

constexpr unsigned floats = mib / sizeof(float);
constexpr int temporaries_a_wait = 2000;

__global__ void fill_with_ones(float* values) { values[(blockIdx.x * blockDim.x) + threadIdx.x] = 1; }

void use(void* memory, cudaStream_t stream) {
  fill_with_ones<<<floats / 256, 256, 0, stream>>>(static_cast<float*>(memory));
}

template <class Step>
void time_steps(State& state, cudaStream_t stream, const Step& step) {
  repeat(state, [&] {
    for (int i = 0; i < temporaries_a_wait; ++i) step();
    check(cudaStreamSynchronize(stream));
  });
}

void hoisted(State& state) {
  const twinmem::OwnedStream stream;
  const RawMemory memory = raw_device(mib);
  time_steps(state, stream.native(), [&] { use(memory.get(), stream.native()); });
}

void temporary(State& state) {
  const twinmem::OwnedStream stream;
  time_steps(state, stream.native(),
             [&] { use(twinmem::Temporary<float>(floats, stream).data(), stream.native()); });
}

void array(State& state) {
  const twinmem::OwnedStream stream;
  time_steps(state, stream.native(), [&] {
    use(twinmem::Array<float>(floats, {.kind = twinmem::AllocKind::Device, .stream = stream}).data(),
        stream.native());
  });
}

void from_malloc_async(State& state) {
  const MallocAsync allocator;
  time_steps(state, allocator.stream(), [&] {
    void* const memory = allocator.take(mib);
    use(memory, allocator.stream());
    allocator.give(memory, mib);
  });
}

/// Arrays of unlike sizes grow by 5% in turn, to 1 GiB in all. The peak counts both copies of the one being
/// resized.
double reserved_over_peak(std::size_t count) {
  manager().trim();
  std::vector<twinmem::Array<std::byte>> arrays;
  std::size_t live = 0;
  while (arrays.size() < count)
    live += arrays
                .emplace_back(mib + (arrays.size() * mib / 4),
                              twinmem::AllocOptions{.kind = twinmem::AllocKind::Device})
                .size();
  std::size_t peak = 0;
  std::size_t reserved = 0;
  for (std::size_t turn = 0; live < 1024 * mib; ++turn) {
    twinmem::Array<std::byte>& growing = arrays[turn % count];
    const std::size_t more = growing.size() / 20;
    peak = std::max(peak, live + growing.size() + more);
    growing.resize(growing.size() + more);
    live += more;
    reserved = std::max(reserved, manager().stats().reserved_bytes);
  }
  return static_cast<double>(reserved) / static_cast<double>(peak);
}

void growth(State& state) {
  while (state.KeepRunning()) {
    for (const std::size_t count : {1U, 4U, 16U, 64U}) {
      state.counters["Growth of " + std::to_string(count) +
                     " array(s): reserved / peak live (target: at most 1.5)"] = reserved_over_peak(count);
    }
  }
  manager().trim();
}

}  // namespace

void add_temporary_contests() {
  add({"A 1 MiB `Temporary` and one kernel",
       2,
       {{"twinmem", temporary}, {"hoisted", hoisted, "0.9"}},
       temporaries_a_wait});
  add({"A 1 MiB `Array` and one kernel",
       2,
       {{"twinmem", array}, {"`cudaMallocAsync`", from_malloc_async, "1.2"}},
       temporaries_a_wait});
  add({"Growth", 1, {{"twinmem", growth}}, 1, 1});
}

}  // namespace bench
