#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "backend/stream_ref.hpp"
#include "base/interface.hpp"

namespace twinmem::detail {

using Clock = std::chrono::steady_clock;

/// A timed event, whose time is given on the host's clock.
class Timestamp : public Interface {
 public:
  /// Returns when the stream passed the event, if it has. It neither blocks nor advances a simulated stream.
  virtual std::optional<Clock::time_point> time() const = 0;
};

/// Times a stream's work between two events. Unlike a `Timestamp`, it never makes the host wait.
class StreamTimer : public Interface {
 public:
  /// Records the second event, on the stream of the first.
  virtual void stop() noexcept = 0;
  /// Returns nothing until the stream has passed both events, and 0 if the timer has failed.
  virtual std::optional<double> seconds() const noexcept = 0;
};

/// Times work on streams, and marks ranges for the vendor's profiler. This base class does neither.
class ProfilerApi : public Interface {
 public:
  /// Returns null on a backend whose work runs as it is submitted.
  virtual std::unique_ptr<Timestamp> record_timestamp(NativeStream /*stream*/) { return nullptr; }
  /// Records a timer's first event. Returns null if that fails, or if the backend cannot time its streams.
  virtual std::unique_ptr<StreamTimer> start_timer(NativeStream /*stream*/) noexcept { return nullptr; }
  virtual void push_range(const std::string& /*name*/) noexcept {}
  virtual void pop_range() noexcept {}
};

}  // namespace twinmem::detail
