#include "streams/call_timer.hpp"

#include <atomic>

namespace twinmem::detail {
namespace {

constinit std::atomic<bool> waits_are_timed = false;
thread_local constinit Clock::duration waited_on_thread = {};

}  // namespace

void TimedWait::enable() noexcept { waits_are_timed = true; }

TimedWait::TimedWait() noexcept {
  if (waits_are_timed.load(std::memory_order_relaxed)) start_ = Clock::now();
}

TimedWait::~TimedWait() {
  if (start_) waited_on_thread += Clock::now() - *start_;
}

CallTimer::CallTimer() noexcept : waited_before_(waited_on_thread), start_(Clock::now()) {}

CallTime CallTimer::elapsed() const noexcept {
  const Clock::duration waited = waited_on_thread - waited_before_;
  return {Clock::now() - start_ - waited, waited};
}

CallTime CallTimer::finish() noexcept {
  const CallTime time = elapsed();
  waited_on_thread = waited_before_;
  return time;
}

}  // namespace twinmem::detail
