// These classes measure messages for the report. No meter exists unless diagnostics are on.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "comm/calls.hpp"

namespace twinmem::mpi::detail {

using PeerCounters = MessageStatistics::Peer;

/// Marks a scope whose MPI calls belong to an operation that is measured as a whole. Under `twinmem-run`, the
/// report does not list them as the program's own.
using MeasuredScope = InternalCallScope<struct MeasuredOperation>;

/// Refers to one row of `Report::messages`. The class is thread-safe.
class OperationMeter {
 public:
  OperationMeter(MessageStatistics& statistics, std::string_view name, const SourceLine& site = {})
      : statistics_(&statistics), totals_(&statistics.operation(name, site)) {}

  MessageStatistics& statistics() const { return *statistics_; }
  /// `transport` must be a string literal.
  PeerCounters& peer(int world_rank, std::string_view transport,
                     WaitMeasure measure = WaitMeasure::Timed) const {
    return statistics_->peer(*totals_, world_rank, transport, measure);
  }

  void add_calls(std::size_t calls) const noexcept {
    totals_->calls.fetch_add(calls, std::memory_order_relaxed);
  }
  /// `to` is null for a collective call.
  void add_bytes(std::size_t bytes, PeerCounters* to) const noexcept;
  void add_call_time(Clock::duration time) const noexcept { totals_->in_calls.add(time); }
  /// `peers` is empty for a wait that is for no one peer.
  void add_wait(Clock::duration time, std::span<PeerCounters* const> peers) const noexcept;

 private:
  MessageStatistics* statistics_;
  MessageStatistics::Operation* totals_;
};

/// Measures a plan or a bound exchange, under the program's line that made the plan.
class PlanMeter {
 public:
  /// Returns null unless diagnostics are on.
  static std::unique_ptr<PlanMeter> for_new_plan(std::string_view name);
  /// Returns a meter for a call of `plan` that has a row of its own, or null if `plan` is null.
  static std::unique_ptr<PlanMeter> for_call_of(const PlanMeter* plan, std::string_view call);

  PlanMeter(MessageStatistics& statistics, std::string name, SourceLine site)
      : name_(std::move(name)), site_(std::move(site)), operation_(statistics, name_, site_) {}

  const OperationMeter& operation() const { return operation_; }
  /// `rank` is in `comm`, which must be the same at each call. One thread at a time may make this call.
  PeerCounters& peer(MPI_Comm comm, int rank, std::string_view transport, WaitMeasure measure);

 private:
  std::string name_;
  SourceLine site_;
  OperationMeter operation_;
  std::map<std::pair<int, std::string_view>, PeerCounters*> peers_;
};

/// Adds its own lifetime to an operation's time in calls. It does nothing if `meter` is null.
class CallTimer {
 public:
  /// With `CollectiveWait`, the time also counts as a wait for no one peer.
  enum class Kind : std::uint8_t { Call, CollectiveWait };

  explicit CallTimer(const OperationMeter* meter, Kind kind = Kind::Call) noexcept
      : meter_(meter), kind_(kind), start_(meter != nullptr ? Clock::now() : Clock::time_point()) {}
  CallTimer(const CallTimer&) = delete;
  CallTimer& operator=(const CallTimer&) = delete;
  ~CallTimer() {
    if (meter_ != nullptr) [[unlikely]] {
      stop();
    }
  }

 private:
  void stop() const noexcept;

  const OperationMeter* meter_;
  Kind kind_;
  Clock::time_point start_;
};

/// Divides a wait among peers. Each sample says who is awaited, and the time until the next sample counts for
/// those peers. One thread at a time may use an object.
class WaitSampler {
 public:
  explicit WaitSampler(const OperationMeter& meter) : meter_(meter) {}

  /// Listing the awaited peers slows a loop that polls, so a sample stands for at least 10 µs.
  bool is_due(Clock::time_point now) const {
    return !since_ || now - *since_ >= std::chrono::microseconds(10);
  }
  /// Ends the previous sample, and begins one whose peers `add` then names.
  void begin(Clock::time_point now) noexcept {
    end(now);
    since_ = now;
  }
  void add(PeerCounters& peer);
  /// Ends the sample, if there is one.
  void end(Clock::time_point now) noexcept;

 private:
  OperationMeter meter_;
  std::optional<Clock::time_point> since_;
  std::vector<PeerCounters*> awaited_;
};

}  // namespace twinmem::mpi::detail
