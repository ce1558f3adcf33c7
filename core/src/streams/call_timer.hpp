// These classes divide the time of a call into its own work and its waits for the device.
#pragma once

#include <chrono>
#include <optional>

#include <twinmem/export.hpp>

#include "backend/profiler_api.hpp"

namespace twinmem::detail {

inline double in_seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

/// Marks a scope in which the host waits for earlier work on the device. Such scopes must not nest. Until
/// `enable` has been called, the class reads no clock.
class TWINMEM_EXPORT TimedWait {
 public:
  TimedWait() noexcept;
  TimedWait(const TimedWait&) = delete;
  TimedWait& operator=(const TimedWait&) = delete;
  ~TimedWait();

  static void enable() noexcept;

 private:
  std::optional<Clock::time_point> start_;
};

struct CallTime {
  Clock::duration own = {};
  Clock::duration waited = {};
};

/// Times a call on this thread, from the object's construction.
class TWINMEM_EXPORT CallTimer {
 public:
  CallTimer() noexcept;

  CallTime elapsed() const noexcept;
  /// Returns what `elapsed` does, and hides the waits from the timers around this one, so that they are
  /// reported once.
  CallTime finish() noexcept;

 private:
  Clock::duration waited_before_;
  Clock::time_point start_;
};

}  // namespace twinmem::detail
