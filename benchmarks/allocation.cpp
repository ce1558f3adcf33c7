#include "malloc_async.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

using benchmark::State;

void owned_pair(State& state) {
  const twinmem::OwnedStream stream;
  run_pair(state, Twinmem{stream});
}

void foreign_pair(State& state) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  run_pair(state, Twinmem{stream});
  check(cudaStreamDestroy(stream));
}

void borrowed_pair(State& state) {
  cudaStream_t native = nullptr;
  check(cudaStreamCreateWithFlags(&native, cudaStreamNonBlocking));
  {
    const twinmem::BorrowedStream stream(native);
    run_pair(state, Twinmem{stream});
  }
  check(cudaStreamDestroy(native));
}

constexpr std::size_t pairs_in_all = 8000000;

/// The threads share a fixed number of pairs, each on a stream of its own.
void pairs_on_threads(State& state, std::size_t count) {
  const std::vector<twinmem::OwnedStream> streams(count);
  repeat(state, [&] {
    on_bound_threads(count, [&](std::size_t position) {
      const Twinmem allocator = {streams[position]};
      for (std::size_t i = 0; i < pairs_in_all / count; ++i) allocator.give(allocator.take(mib), mib);
    });
  });
}

void churn(State& state) {
  manager().trim();
  const twinmem::OwnedStream stream;
  run_churn(state, Twinmem{stream}, [&](std::size_t peak) {
    state.counters["Churn: reserved / peak live (target: at most 1.2)"] =
        static_cast<double>(manager().stats().reserved_bytes) / static_cast<double>(peak);
  });
  manager().trim();
}

/// Times only the allocation.
template <class Allocate>
void first_allocation(State& state, const Allocate& allocate) {
  while (state.KeepRunning()) {
    auto memory = allocate();
    state.PauseTiming();
    memory.reset();
    manager().trim();
    state.ResumeTiming();
  }
}

}  // namespace

void add_allocation_contests() {
  const auto async_pair = [](State& state) { run_pair(state, MallocAsync()); };
  Contest pair = {
      "Pair, `OwnedStream`", 100000, {{"twinmem", owned_pair}, {"`cudaMallocAsync`", async_pair, "10"}}};
  Contest churning = {"Churn",
                      50000,
                      {{"twinmem", churn},
                       {"`cudaMallocAsync`", [](State& state) { run_churn(state, MallocAsync()); }, "15"}},
                      1,
                      9};
  Contest borrowed = {
      "Pair, `BorrowedStream`", 100000, {{"twinmem", borrowed_pair}, {"`cudaMallocAsync`", async_pair}}};
#ifdef HAVE_RMM
  borrowed.contenders.push_back({"RMM pool", rmm_pair, "4"});
  pair.contenders.push_back({"RMM pool", rmm_pair, "4"});
  churning.contenders.push_back({"RMM pool", rmm_churn});
#endif
  add(pair);
  add(borrowed);
  add({"Pairs on 8 threads",
       1,
       {{"twinmem", [](State& state) { pairs_on_threads(state, 8); }},
        {"one thread", [](State& state) { pairs_on_threads(state, 1); }, "4"}},
       pairs_in_all,
       5});
  add({"Pair, foreign stream",
       100000,
       {{"twinmem", foreign_pair}, {"`cudaMallocAsync`", async_pair, "1.5"}}});
  add(churning);

  constexpr std::size_t gib = 1024 * mib;
  const auto pooled = [] { return twinmem::Array<std::byte>(gib, {.kind = twinmem::AllocKind::Mapped}); };
  add({"First allocation of 1 GiB pinned",
       1,
       {{"twinmem", [=](State& state) { first_allocation(state, pooled); }},
        {"`cudaHostAlloc`", [](State& state) { first_allocation(state, [] { return raw_pinned(gib); }); },
         "1.8"}},
       1,
       3});
}

}  // namespace bench
