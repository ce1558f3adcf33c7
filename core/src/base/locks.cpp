#include "base/locks.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace twinmem::detail {

/// Counts threads that are in a critical section. There are many counters, so that threads share no cache
/// line.
struct alignas(64) SectionCounter {
  std::atomic<int> threads = 0;
};
namespace {

constinit std::array<SectionCounter, 256> counters;
constinit std::atomic<std::size_t> counters_assigned = 0;

/// Only the last counter is shared. The others need no atomic operation, which would cost as much as the
/// lock.
void count(SectionCounter& counter, int change) noexcept {
  if (&counter == &counters.back()) {
    counter.threads += change;
  } else {
    counter.threads.store(counter.threads.load(std::memory_order_relaxed) + change,
                          std::memory_order_release);
  }
}

}  // namespace

struct CriticalSection::Thread {
  int depth = 0;
  SectionCounter* counter = nullptr;
  void (*deferred)() noexcept = nullptr;
};

namespace {

/// It is out of line, since the compiler would otherwise look the variable up at each use.
[[gnu::noinline]] CriticalSection::Thread& this_thread() noexcept {
  static thread_local constinit CriticalSection::Thread thread;
  return thread;
}

}  // namespace

CriticalSection::Thread& CriticalSection::enter() noexcept {
  Thread& thread = this_thread();
  if (thread.depth++ != 0) return thread;
  if (thread.counter == nullptr)
    thread.counter = &counters[std::min(counters_assigned++, counters.size() - 1)];
  count(*thread.counter, 1);
  return thread;
}

void CriticalSection::leave(Thread& thread) noexcept {
  if (--thread.depth != 0) return;
  count(*thread.counter, -1);
  if (thread.deferred != nullptr) [[unlikely]] {
    std::exchange(thread.deferred, nullptr)();
  }
}

bool CriticalSection::defer(void (*call)() noexcept) noexcept {
  Thread& thread = this_thread();
  if (thread.depth != 0) thread.deferred = call;
  return thread.depth != 0;
}

bool CriticalSection::on_this_thread() noexcept { return this_thread().depth != 0; }

bool CriticalSection::on_any_thread() noexcept {
  return std::ranges::any_of(counters, [](const SectionCounter& counter) { return counter.threads != 0; });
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
