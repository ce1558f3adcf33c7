#include "base/locks.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

/// How many threads are in a critical section. The count is spread out, so that threads share no cache line.
struct alignas(64) Tally {
  std::atomic<int> threads = 0;
};
constinit std::array<Tally, 256> tallies;
constinit std::atomic<std::size_t> tallies_dealt = 0;

/// Only the last tally is shared. The others need no atomic operation, which would cost as much as the lock.
void count(Tally& tally, int change) noexcept {
  if (&tally == &tallies.back()) {
    tally.threads += change;
  } else {
    tally.threads.store(tally.threads.load(std::memory_order_relaxed) + change, std::memory_order_release);
  }
}

struct ThreadSections {
  int depth = 0;
  Tally* tally = nullptr;
};
thread_local constinit ThreadSections sections;

}  // namespace

void CriticalSection::enter() noexcept {
  ThreadSections& own = sections;
  if (own.depth++ != 0) return;
  if (own.tally == nullptr) own.tally = &tallies[std::min(tallies_dealt++, tallies.size() - 1)];
  count(*own.tally, 1);
}

void CriticalSection::leave() noexcept {
  ThreadSections& own = sections;
  if (--own.depth != 0) return;
  count(*own.tally, -1);
  deliver_held_warnings();
}

bool CriticalSection::on_this_thread() noexcept { return sections.depth != 0; }

bool CriticalSection::on_any_thread() noexcept {
  return std::ranges::any_of(tallies, [](const Tally& tally) { return tally.threads != 0; });
}

#ifndef NDEBUG

namespace {

thread_local constinit std::array<int, static_cast<std::size_t>(LockRank::Leaf) + 1> locks_held = {};

}  // namespace

void check_lock_order(LockRank rank) noexcept {
  const auto wanted = static_cast<std::size_t>(rank);
  for (std::size_t held = wanted + (rank == LockRank::Record ? 1 : 0); held < locks_held.size(); ++held) {
    if (locks_held[held] == 0) continue;
    static_cast<void>(
        std::fprintf(stderr, "twinmem: a lock of rank %zu was taken under one of rank %zu\n", wanted, held));
    std::abort();
  }
}

void count_lock(LockRank rank, int change) noexcept { locks_held[static_cast<std::size_t>(rank)] += change; }

#endif

}  // namespace twinmem::detail
