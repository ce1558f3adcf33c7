#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "comm/deferred_release.hpp"
#include "comm/failure.hpp"
#include "comm/meters.hpp"
#include "comm/requests.hpp"

namespace twinmem::mpi::detail {

/// Keeps a plan or a bound exchange from waiting for a peer that will never answer.
///
/// Every rank sends each of its peers exactly one shutdown message, which says why the rank has failed, or is
/// empty if its plan was simply destroyed. A rank that waits in vain looks for such a message, and for the
/// timeout. After its owner has gone, the monitor receives the remaining shutdown messages and drops the data
/// that nobody asked for, so that the peers' sends complete and the tags can be used again.
///
/// One thread at a time uses a monitor.
class PeerMonitor final : public DeferredRelease {
 public:
  struct Peer {
    bool has_shut_down = false;
    std::optional<Failure> failure = {};
  };
  /// Holds the memory for one set of peers, so that `set_peers` cannot fail.
  struct Peers {
    Peers() = default;
    Peers(std::span<const int> ranks, int own_rank);

    std::map<int, Peer> by_rank;
    Requests sends;
  };

  /// A plan's monitor has the communicator to itself. A bound exchange's monitor reserves the tags of its
  /// `bound_number`. `meter` is null unless diagnostics are on.
  PeerMonitor(std::shared_ptr<OwnedCommunicator> comm, Timeout timeout, std::unique_ptr<PlanMeter> meter,
              std::optional<std::int64_t> bound_number = {});
  ~PeerMonitor() override;

  const Communicator& comm() const { return comm_->get(); }
  Timeout timeout() const { return timeout_; }
  PlanMeter* meter() const { return meter_.get(); }
  /// Returns an object whose lifetime the report counts as a wait for all other ranks.
  CallTimer time_collective_wait() const {
    return CallTimer(meter_ ? &meter_->operation() : nullptr, CallTimer::Kind::CollectiveWait);
  }
  /// All ranks make this call after the same agreement, so that both ends of a pair have each other as peers.
  void set_peers(Peers peers) noexcept { peers_ = std::move(peers); }

  /// Sends the shutdown messages. Only the first call has an effect.
  void shut_down(const std::optional<Failure>& failure) noexcept;
  /// Sets `Failure::joins_agreement` for a failure that `shut_down` is given from now on.
  void set_joins_agreement(bool joins) noexcept { joins_agreement_ = joins; }
  /// Returns the failure that was given to `shut_down`.
  const std::optional<Failure>& own_failure() const { return own_failure_; }

  /// Receives the shutdown messages that have arrived. The checks below go by the messages received so far.
  void poll();
  /// Throws `PeerFailed` for the first peer whose failure satisfies the predicate.
  template <class Predicate>
  void throw_if_any_peer(const Predicate& counts) const {
    for (const auto& [rank, peer] : peers_.by_rank) {
      if (peer.failure && counts(*peer.failure)) throw PeerFailed(*peer.failure);
    }
  }
  /// Throws `PeerFailed` if an awaited peer misses that round, or `Error` if a wait that began at `since` has
  /// outlasted the timeout. Call `poll` before listing `awaited`, so that data sent before a failure counts.
  void check_awaited(std::span<const Envelope> awaited, std::uint64_t round,
                     std::optional<Clock::time_point> since) const;

  /// Calls `is_done` until it returns true. Every few microseconds it also calls `check` with the time at
  /// which the wait began.
  template <class IsDone, class Check>
  static void wait_until(const IsDone& is_done, const Check& check) {
    constexpr unsigned polls_between_checks = 256;
    std::optional<Clock::time_point> since;
    for (unsigned polls = 1; !is_done(); ++polls) {
      if (polls % polls_between_checks != 0) continue;
      if (!since) since = Clock::now();
      check(*since);
    }
  }

  /// Returns true once the owner has gone and no peer will send any more. Any thread may call this.
  bool peers_have_shut_down() const { return peers_have_shut_down_; }

  bool try_release(const ReleaseLimits& limits) noexcept override;
  void free_requests() noexcept override;

 private:
  int shutdown_tag() const;
  void drop_unwanted_data();

  std::shared_ptr<OwnedCommunicator> comm_;
  Timeout timeout_;
  std::unique_ptr<PlanMeter> meter_;
  std::optional<std::int64_t> bound_number_;
  Peers peers_;
  bool joins_agreement_ = false;
  bool has_shut_down_ = false;
  std::optional<Failure> own_failure_;
  std::atomic<bool> peers_have_shut_down_ = false;
  Requests unwanted_receives_;
  std::list<std::vector<std::byte>> unwanted_data_;
};

}  // namespace twinmem::mpi::detail
