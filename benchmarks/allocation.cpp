#include <limits>

#include "workloads.hpp"

namespace bench {
namespace {

using benchmark::State;

/// With the release threshold at its maximum, so that it keeps its memory as a pool does.
class MallocAsync {
 public:
  MallocAsync() {
    auto threshold = std::numeric_limits<std::uint64_t>::max();
    check(cudaDeviceGetDefaultMemPool(&pool_, twinmem::current_device()));
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &threshold));
  }
  MallocAsync(const MallocAsync&) = delete;
  MallocAsync& operator=(const MallocAsync&) = delete;
  ~MallocAsync() {
    cudaStreamSynchronize(stream_.native());
    cudaMemPoolTrimTo(pool_, 0);
  }

  void* take(std::size_t bytes) const {
    void* memory = nullptr;
    check(cudaMallocAsync(&memory, bytes, stream_.native()));
    return memory;
  }
  void give(void* memory, std::size_t /*bytes*/) const { check(cudaFreeAsync(memory, stream_.native())); }

 private:
  twinmem::OwnedStream stream_;
  cudaMemPool_t pool_ = nullptr;
};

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
#ifdef HAVE_RMM
  pair.contenders.push_back({"RMM pool", rmm_pair, "4"});
  churning.contenders.push_back({"RMM pool", rmm_churn});
#endif
  add(pair);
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
