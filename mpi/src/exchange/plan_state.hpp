#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <twinmem/mpi/routes.hpp>

#include "exchange/bound_state.hpp"
#include "exchange/plain_exchanges.hpp"

namespace twinmem::mpi::detail {

/// Implements the public `Plan`. It holds the communicator, the pattern and the routes to the peers, and
/// changes them on every rank or on none.
class PlanState {
 public:
  /// Holds a new pattern and all that it needs, until the ranks have agreed that none of them has failed.
  struct Rebuild {
    std::shared_ptr<DevicePattern> device_pattern;
    RouteTable routes;
    PeerMonitor::Peers monitored;
    std::vector<int> peers;
  };

  /// The plan has no pattern until the first `commit`. `meter` is null unless diagnostics are on.
  PlanState(Collective& collective, std::shared_ptr<OwnedCommunicator> comm, const PlanOptions& options,
            std::unique_ptr<PlanMeter> meter);
  PlanState(const PlanState&) = delete;
  PlanState& operator=(const PlanState&) = delete;
  ~PlanState();

  const Communicator& comm() const { return comm_->get(); }
  int device() const { return device_; }
  const PlanOptions& options() const { return options_; }
  Timeout timeout() const { return monitor_->timeout(); }
  const PlanMeter* meter() const { return monitor_->meter(); }
  Pattern& pattern() const { return device_pattern_->pattern(); }
  const std::shared_ptr<DevicePattern>& device_pattern() const { return device_pattern_; }
  const Selector& selector() const { return *selector_; }
  const RouteTable& route_table() const { return route_table_; }
  PlainExchanges& exchanges() { return *exchanges_; }
  bool has_failed() const { return monitor_->own_failure().has_value(); }
  Routes routes() const;
  /// Returns the state on which the plan's reductions run, which is null before the first.
  std::shared_ptr<PlanState>& reductions() { return reductions_; }

  /// Begins a collective call on the plan's communicator. Throws `Error` if no such call is possible any
  /// more.
  Collective collective(std::string_view operation, Collective::Wait wait = Collective::Wait::ForEver);

  /// Chooses the routes for a new pattern. The plan's exchanges must be idle.
  Rebuild prepare_rebuild(Collective& collective, std::unique_ptr<Pattern> pattern);
  /// Every rank makes this call after the agreement that follows `prepare_rebuild`. It stops the bound
  /// exchanges.
  void commit(Rebuild rebuild) noexcept;
  /// Replaces the pattern on every rank or on none. `make_pattern` is given the `Collective`.
  template <class MakePattern>
  void rebuild(std::string_view operation, const MakePattern& make_pattern) {
    Rebuild prepared;
    collective(operation).run([&](Collective& call) {
      exchanges().require_idle();
      prepared = prepare_rebuild(call, make_pattern(call));
    });
    commit(std::move(prepared));
  }
  /// Replaces the pattern by one with the same peers, in a plan with no bound exchanges. It involves no other
  /// rank, but all ranks must have agreed that their exchanges are idle.
  void replace_pattern(std::unique_ptr<Pattern> pattern);

  /// Makes the next plain exchange check its arguments on all ranks. Otherwise only a rank with a mistake
  /// throws.
  void check_next_exchange_on_all_ranks() noexcept { checks_next_exchange_ = true; }
  /// Every plain exchange makes this call first.
  void before_exchange(std::span<const Field> fields, const ExchangeOptions& options);

  /// Adds a bound exchange, which ends when the plan is rebuilt or destroyed.
  void add_bound(const std::shared_ptr<BoundState>& bound);
  /// Records the outcome of a `bind` that has succeeded. `why_it_blocks` is a literal, and is empty unless
  /// the exchange has a host driver.
  void record_bind(RouteTable routes, std::string_view why_it_blocks) noexcept;
  void record_why_bound_exchanges_block(std::string_view reason) noexcept {
    why_bound_exchanges_block_ = reason;
  }

 private:
  std::shared_ptr<OwnedCommunicator> comm_;
  int device_;
  PlanOptions options_;
  std::shared_ptr<PeerMonitor> monitor_;
  std::shared_ptr<DevicePattern> device_pattern_;
  RouteTable route_table_;
  // The destructor must destroy these two before it frees what they have left.
  std::optional<Selector> selector_;
  std::optional<PlainExchanges> exchanges_;
  std::vector<std::weak_ptr<BoundState>> bound_;
  std::shared_ptr<PlanState> reductions_;
  std::optional<DriverKind> driver_of_latest_bind_;
  std::string_view why_bound_exchanges_block_;
  bool checks_next_exchange_ = false;
};

}  // namespace twinmem::mpi::detail
