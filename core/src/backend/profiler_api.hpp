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

/// Times work on streams, and marks ranges for the vendor's profiler. This base class does neither.
class ProfilerApi : public Interface {
 public:
  /// Returns null on a backend whose work runs as it is submitted.
  virtual std::unique_ptr<Timestamp> record_timestamp(NativeStream /*stream*/) { return nullptr; }
  virtual void push_range(const std::string& /*name*/) noexcept {}
  virtual void pop_range() noexcept {}
};

}  // namespace twinmem::detail
