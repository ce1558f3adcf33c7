#pragma once

#include <fmt/core.h>

#include <array>
#include <mutex>

#include <twinmem/error.hpp>
#include <twinmem/sim.hpp>

#include "base/locks.hpp"

namespace twinmem::detail {

/// Counts the simulated driver's calls, and fails those that a test has asked to fail. It is thread-safe.
class Faults {
 public:
  /// This is true while the thread runs a host function of a stream.
  static inline thread_local bool in_host_function = false;

  void inject(const sim::Failure& failure) {
    const std::scoped_lock lock(mutex_);
    of(failure.call).injected = failure;
  }
  std::size_t calls(sim::Call call) {
    const std::scoped_lock lock(mutex_);
    return of(call).calls;
  }
  /// Counts a call, and returns true if it must fail.
  bool should_fail(sim::Call call) {
    const std::scoped_lock lock(mutex_);
    ++of(call).calls;
    sim::Failure& injected = of(call).injected;
    if (injected.times == 0) return false;
    const bool now = injected.after == 0;
    --(now ? injected.times : injected.after);
    return now;
  }
  /// Counts a call, and throws `Error` if it must fail. A call from a host function always fails, since CUDA
  /// forbids it and a simulated stream would wait for itself.
  void check(sim::Call call, std::string_view what) {
    if (in_host_function) throw Error("twinmem: sim: work given to enqueue must not call twinmem");
    if (should_fail(call)) throw Error(fmt::format("twinmem: sim: injected failure of {}", what));
  }

 private:
  struct Counter {
    std::size_t calls = 0;
    sim::Failure injected = {.call = {}, .times = 0};
  };
  Counter& of(sim::Call call) { return counters_.at(static_cast<std::size_t>(call)); }

  Mutex<LockRank::Leaf> mutex_;
  std::array<Counter, static_cast<std::size_t>(sim::Call::Flag) + 1> counters_;
};

}  // namespace twinmem::detail
