// Arenas and groups.
#include <algorithm>
#include <stdexcept>

#include "harness.hpp"

namespace bench {
namespace {

using benchmark::State;

constexpr unsigned threads = 1000000;
constexpr unsigned block = 256;
constexpr unsigned blocks = (threads + block - 1) / block;

struct Item {
  double values[4];
};

struct FromArena {
  twinmem::ArenaRef arena;
  __device__ Item* operator()() const { return arena.allocate<Item>(1); }
};

struct FromHeap {
  __device__ Item* operator()() const { return static_cast<Item*>(malloc(sizeof(Item))); }
};

/// With no check against the end.
struct FromCounter {
  char* memory;
  unsigned long long* used;
  __device__ Item* operator()() const {
    return reinterpret_cast<Item*>(memory + atomicAdd(used, sizeof(Item)));
  }
};

template <class Source>
__global__ void take(Source source, Item** items) {
  const unsigned i = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (i < threads) items[i] = source();
}

__global__ void give_back(Item** items) {
  const unsigned i = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (i < threads) free(items[i]);
}

/// Times the kernel alone; `undo` runs outside the clock.
template <class Source, class Undo>
void time_taking(State& state, const Source& source, const Undo& undo) {
  twinmem::Array<Item*> items(threads);
  const twinmem::OwnedStream stream;
  const auto run = [&] {
    take<<<blocks, block, 0, stream.native()>>>(source, items.device_data());
    stream.wait();
  };
  run();
  items.to_host();
  if (std::ranges::count(items, nullptr) != 0) throw std::runtime_error("a request failed");
  while (state.KeepRunning()) {
    state.PauseTiming();
    undo(items.device_data());
    check(cudaDeviceSynchronize());
    state.ResumeTiming();
    run();
  }
  undo(items.device_data());
}

void add_arena_contests() {
  const auto arena = [](State& state) {
    twinmem::Arena memory(threads * sizeof(Item));
    time_taking(state, FromArena{memory.ref()}, [&](Item**) { memory.reset(); });
  };
  const auto counter = [](State& state) {
    const RawMemory memory = raw_device(256 + (threads * sizeof(Item)));
    const auto zero = [&](Item**) { check(cudaMemset(memory.get(), 0, 8)); };
    zero(nullptr);
    check(cudaDeviceSynchronize());
    time_taking(state,
                FromCounter{reinterpret_cast<char*>(memory.get()) + 256,
                            reinterpret_cast<unsigned long long*>(memory.get())},
                zero);
  };
  const auto heap = [](State& state) {
    time_taking(state, FromHeap{}, [](Item** items) { give_back<<<blocks, block>>>(items); });
  };
  check(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 256 * mib));
  add({"1,000,000 threads take 32 B", 20, {{"twinmem", arena}, {"one `atomicAdd` a thread", counter, "1"}}});
  add({"1,000,000 threads take 32 B, once",
       1,
       {{"twinmem", arena}, {"in-kernel `malloc`", heap, "100"}},
       1,
       3});
}

void add_group_contest(twinmem::Side to) {
  constexpr std::size_t objects = 100000;
  constexpr std::size_t bytes = objects * 64;
  const bool up = to == twinmem::Side::Device;
  const auto group = std::make_shared<twinmem::Group>();
  for (std::size_t i = 0; i < objects; ++i) group->allocate<std::byte>(64);
  const auto move = [=](State& state) {
    const twinmem::OwnedStream stream;
    repeat(state, [&] {
      group->move_to(to, stream);
      stream.wait();
    });
  };
  const auto one_copy = [=](State& state) {
    twinmem::Array<std::byte> array(bytes);
    const twinmem::OwnedStream stream;
    repeat(state, [&] {
      check(cudaMemcpyAsync(up ? array.device_data() : array.data(), up ? array.data() : array.device_data(),
                            bytes, cudaMemcpyDefault, stream.native()));
      stream.wait();
    });
  };
  add({std::string("Move a group of 100,000 × 64 B ") + (up ? "up" : "down"),
       100,
       {{"twinmem", move}, {"one contiguous copy", one_copy, "0.8"}}});
}

void add_contests() {
  add_arena_contests();
  add_group_contest(twinmem::Side::Device);
  add_group_contest(twinmem::Side::Host);
  add_sort_contest();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::add_contests); }
