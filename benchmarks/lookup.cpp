// Lookups, and what a million live blocks do to every operation.
#include <unistd.h>

#include <fstream>
#include <mutex>
#include <unordered_map>

#include "workloads.hpp"

namespace bench {
namespace {

using benchmark::State;
using Blocks = std::vector<twinmem::Array<std::byte>>;

constexpr std::size_t probe_count = 1 << 18;
constexpr std::size_t passes = 16;

Blocks churn_sized_blocks() {
  std::mt19937 random(1);
  Blocks blocks;
  while (blocks.size() < churn_blocks)
    blocks.emplace_back(churn_size(random), twinmem::AllocOptions{.kind = twinmem::AllocKind::Device});
  return blocks;
}

std::vector<const void*> random_addresses(const Blocks& blocks, bool interior) {
  std::mt19937 random(2);
  std::vector<const void*> addresses(probe_count);
  for (const void*& address : addresses) {
    const auto& block = blocks[random() % blocks.size()];
    address = block.data() + (interior ? random() % block.size() : 0);
  }
  return addresses;
}

void look_up(const std::vector<const void*>& addresses) {
  const twinmem::MemoryManager& registry = manager();
  for (const void* address : addresses) benchmark::DoNotOptimize(registry.device_ptr(address));
}

/// The threads share a fixed number of lookups.
Contender on_threads(std::string name, std::size_t count, std::string target = {}) {
  const auto run = [count](State& state) {
    const Blocks blocks = churn_sized_blocks();
    const std::vector<const void*> addresses = random_addresses(blocks, true);
    repeat(state, [&] {
      on_bound_threads(count, [&](std::size_t /*position*/) {
        for (std::size_t pass = 0; pass < 8 * passes / count; ++pass) look_up(addresses);
      });
    });
  };
  return {std::move(name), run, std::move(target)};
}

void interior_lookup(State& state) {
  const Blocks blocks = churn_sized_blocks();
  const std::vector<const void*> addresses = random_addresses(blocks, true);
  repeat(state, [&] { look_up(addresses); });
}

void locked_map_lookup(State& state) {
  const Blocks blocks = churn_sized_blocks();
  const std::vector<const void*> addresses = random_addresses(blocks, false);
  std::mutex mutex;
  std::unordered_map<const void*, const void*> map;
  for (const auto& block : blocks) map[block.data()] = block.data();
  repeat(state, [&] {
    for (const void* address : addresses) {
      const std::scoped_lock lock(mutex);
      benchmark::DoNotOptimize(map.find(address)->second);
    }
  });
}

double resident_bytes() {
  double total_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

/// Mirrored blocks of 256 B to 4 KiB. Their host side is pageable and never touched, so the memory that the
/// process gains is bookkeeping. Records are kept for reuse, so only the first crowd shows it all.
class Crowd {
 public:
  Crowd(State& state, std::size_t count) : blocks_(count), picks_(probe_count) {
    const double before = resident_bytes();
    for (void*& block : blocks_) block = allocator_.take(next_size());
    state.counters["Bookkeeping, bytes a block (target: at most 256)"] =
        (resident_bytes() - before) / static_cast<double>(count);
    for (auto& [block, bytes] : picks_) std::tie(block, bytes) = std::pair(random_() % count, next_size());
  }
  Crowd(const Crowd&) = delete;
  Crowd& operator=(const Crowd&) = delete;
  ~Crowd() {
    for (void* block : blocks_) allocator_.give(block, 0);
  }

  void replace() {
    for (const auto& [block, bytes] : picks_) {
      allocator_.give(blocks_[block], 0);
      blocks_[block] = allocator_.take(bytes);
    }
  }

  std::vector<const void*> addresses() const {
    std::vector<const void*> addresses;
    addresses.reserve(picks_.size());
    for (const auto& pick : picks_) addresses.push_back(static_cast<std::byte*>(blocks_[pick.first]) + 100);
    return addresses;
  }

 private:
  std::size_t next_size() { return std::size_t{256} << (random_() % 5); }

  std::mt19937 random_{1};
  twinmem::OwnedStream stream_;
  Twinmem allocator_ = {stream_, twinmem::AllocKind::HostAligned};
  std::vector<void*> blocks_;
  std::vector<std::pair<std::size_t, std::size_t>> picks_;
};

void add_crowd_contest(const std::string& work, void (*run)(State&, Crowd&)) {
  const auto among = [run](std::size_t count) {
    return [=](State& state) {
      Crowd crowd(state, count);
      run(state, crowd);
    };
  };
  add({work + " among 1,000,000 blocks",
       2,
       {{"twinmem", among(1000000)}, {"among 100,000", among(100000), "0.33"}},
       probe_count,
       3});
}

}  // namespace

void add_lookup_contests() {
  add_crowd_contest("Release and allocate",
                    [](State& state, Crowd& crowd) { repeat(state, [&] { crowd.replace(); }); });
  add_crowd_contest("Lookup", [](State& state, Crowd& crowd) {
    const std::vector<const void*> addresses = crowd.addresses();
    repeat(state, [&] { look_up(addresses); });
  });
  add({"Interior lookup",
       4,
       {{"twinmem", interior_lookup}, {"mutex and `unordered_map`, first bytes", locked_map_lookup, "2"}},
       probe_count});
  add({"Interior lookup, 8 threads",
       1,
       {on_threads("twinmem", 8), on_threads("one thread", 1, "6")},
       8 * passes * probe_count,
       3});
}

}  // namespace bench
