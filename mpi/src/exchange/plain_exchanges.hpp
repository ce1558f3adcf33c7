#pragma once

#include <list>
#include <memory>
#include <optional>
#include <span>

#include "exchange/host_driver.hpp"
#include "exchange/schedule_cache.hpp"

namespace twinmem::mpi::detail {

/// Implements the public `twinmem::mpi::Exchange`, which is another class than `detail::Exchange`.
struct PlainExchange {
  std::shared_ptr<Exchange> exchange;
  HostDriver* driver;
  StreamRef stream = {};     ///< is the program's stream for the current round
  std::uint64_t number = 0;  ///< counts the plan's exchanges before the current round
};

/// Runs one plan's plain exchanges. For each call it checks the arguments, finds a `Schedule` for them, and
/// gives both to an idle `Exchange`.
///
/// Bad arguments throw before any message is sent, and leave the plan working. Any other failure ends the
/// plan's life and is passed on to the peers, so that none of them is left waiting.
class PlainExchanges {
 public:
  /// The plan owns `device_pattern` and `routes`, and calls `reset` whenever it changes them.
  PlainExchanges(std::shared_ptr<PeerMonitor> monitor, const std::shared_ptr<DevicePattern>& device_pattern,
                 const RouteTable& routes)
      : monitor_(std::move(monitor)),
        device_pattern_(device_pattern),
        routes_(routes),
        signatures_(monitor_) {}
  PlainExchanges(const PlainExchanges&) = delete;
  PlainExchanges& operator=(const PlainExchanges&) = delete;
  /// Waits for no exchange that has ended. Its buffers are freed later if its kernels are still queued.
  ~PlainExchanges();

  /// Runs a whole exchange.
  void exchange(std::span<const Field> fields, const ExchangeOptions& options) {
    run({fields}, options, true);
  }
  PlainExchange& begin(std::span<const Field> fields, const ExchangeOptions& options) {
    return run({fields}, options, false);
  }
  // If one of these two throws, it has destroyed the exchange.
  bool test(PlainExchange& plain);
  void end(PlainExchange& plain);
  /// Gives up on an exchange without waiting for any peer, and destroys it.
  void abandon(PlainExchange& plain) noexcept;

  /// Runs a whole exchange inside a collective call, just after an agreement. Bad arguments end the plan's
  /// life too, since the peers would otherwise not reach the next agreement.
  void exchange_in_collective(const FieldList& fields, const ExchangeOptions& options);
  /// Throws what `begin` would throw for bad arguments, and sends nothing.
  void check_arguments(std::span<const Field> fields, const ExchangeOptions& options);
  /// Runs every stage of an exchange inside a collective call, which must make an agreement afterwards. It
  /// first checks the arguments, and compares their signature with that of every rank, peer or not, so bad
  /// arguments change no array. Each rank may have moved its fields between host and device since the last
  /// call. In a steady state this takes one agreement.
  void exchange_on_all_ranks(Collective& collective, const FieldList& fields, const ExchangeOptions& options);
  /// Waits until every peer has made this call too, so that a timeout can name the peer that is missing.
  void wait_for_peers();

  /// Throws `Error`, with the first cause, if the plan has failed.
  void require_working() const;
  /// Waits for this rank's kernels. Throws `Error` if the plan has failed, or if an exchange is in flight.
  void require_idle();
  /// Forgets the schedules, since the pattern has changed. With `new_peers`, it forgets the signatures too.
  void reset(std::optional<std::vector<int>> new_peers) noexcept;
  /// Returns the failure of the latest call, if that call was refused for its arguments.
  const std::optional<Failure>& latest_refusal() const { return latest_refusal_; }

 private:
  PlainExchange& run(const FieldList& fields, const ExchangeOptions& options, bool also_finish);
  void compare_fields(Collective& collective, const CheckedCall& call);
  PlainExchange& idle_exchange();
  /// Looks for a mismatch once more if an exchange in flight is about to become too old for `SignatureCache`
  /// to find one.
  void check_oldest_exchange() const;
  /// Calls `work`. If it throws, this tells the peers, and abandons `plain` unless that is null.
  template <class Work>
  auto failing_on_error(PlainExchange* plain, const Work& work);

  std::shared_ptr<PeerMonitor> monitor_;
  const std::shared_ptr<DevicePattern>& device_pattern_;
  const RouteTable& routes_;
  SignatureCache signatures_;
  ScheduleCache schedules_;
  std::list<PlainExchange> exchanges_;  // There are as many as have been in flight at once.
  std::optional<Failure> latest_refusal_;
};

}  // namespace twinmem::mpi::detail
