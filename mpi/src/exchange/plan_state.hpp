// Start here: the public `Plan` and `Exchange` call this class, and it calls the rest of the folder.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "exchange/bound_state.hpp"
#include "exchange/pending_exchange.hpp"
#include "exchange/schedule_cache.hpp"

namespace twinmem::mpi::detail {

/// All that a plan holds. For each exchange it checks the `Arguments`, finds a `Schedule` for them, and gives
/// both to an idle `PendingExchange`. It also sees to it that a failure on this rank never leaves a peer
/// waiting.
class PlanState {
 public:
  PlanState(std::shared_ptr<OwnedCommunicator> comm, const PlanOptions& options);
  PlanState(const PlanState&) = delete;
  PlanState& operator=(const PlanState&) = delete;
  ~PlanState();

  const Communicator& comm() const { return mailbox_.comm(); }
  int device() const { return device_; }
  const PlanOptions& options() const { return options_; }
  Pattern& pattern() const { return geometry_->pattern(); }
  const std::shared_ptr<Geometry>& geometry() const { return geometry_; }
  Router& router() { return router_; }
  std::string explain() const;

  /// Bad arguments throw before any message, and leave the plan working. Any other failure, here or in the
  /// next two calls, ends the plan's life and destroys the exchange.
  PendingExchange& begin(std::span<const Field> fields, const ExchangeOptions& options, bool ends_at_once);
  bool progress(PendingExchange& exchange);
  void end(PendingExchange& exchange);
  /// Gives up on an exchange without waiting for any peer, and destroys it.
  void abandon(PendingExchange& exchange) noexcept;

  /// Collective. `work` talks to no rank, and gives a number. If it throws on any rank, all throw, and the
  /// plan goes on working. Otherwise this says whether all gave the same number. It heeds the time-out.
  template <class Work>
  bool roll_call(std::string_view operation, const Work& work) {
    require_mpi(operation);
    require_working();
    std::int64_t number = 0;
    std::exception_ptr refusal;
    try {
      number = work();
    } catch (...) {
      refusal = std::current_exception();
    }
    return take_roll(operation, number, refusal);
  }
  /// Until an exchange has passed it, `vet` holds a roll call on the arguments. Without one, only the rank
  /// with the mistake throws.
  void vet_next_exchange() noexcept { vets_ = true; }
  void vet(std::span<const Field> fields, const ExchangeOptions& options);
  /// A roll call on arguments whose terms must be the same on all ranks, peers or not. Each rank may have
  /// moved its fields between host and device since the last.
  void vet_alike(std::string_view operation, std::span<const Field> fields, const ExchangeOptions& options);

  /// Throws `Error`, with the first cause, if the plan has failed.
  void require_working() const { mailbox_.require_working(); }
  bool failed() const { return mailbox_.failed(); }

  /// A bound exchange, which ends when the plan is rebuilt or destroyed.
  void add_dependent(const std::shared_ptr<BoundState>& bound);
  /// Why bound exchanges block, for `explain`.
  void note_obstacle(std::string_view obstacle) noexcept { obstacle_ = obstacle; }
  /// Ends the plan's life, and tells the peers why.
  void fail(const Failure& cause) noexcept { mailbox_.fail(cause); }
  /// The same between exchanges. Peers may still end those that this rank has done.
  void retire(Failure cause) noexcept;

  // The rest are for use inside `collectively`, of comm/collective.hpp.

  /// Waits for this rank's kernels. Throws if the plan has failed, or an exchange is in flight.
  void require_quiet();
  /// Every rank has called `require_quiet`. If it throws, the plan is as it was.
  void set_pattern(std::unique_ptr<Pattern> pattern);
  void set_pattern(std::shared_ptr<Geometry> geometry);
  /// The same, for a plan with no bound exchanges. Unless a rank's peers change, their agreements stay.
  void update_pattern(std::unique_ptr<Pattern> pattern);
  /// A whole exchange that fails on every rank or on none, and then leaves no message behind.
  void exchange_collectively(std::span<const Field> fields, const ExchangeOptions& options);
  /// In the same way, all that the first such exchange would do before its first message.
  void prepare_collectively(std::span<const Field> fields, const ExchangeOptions& options);

 private:
  /// Call it in a handler. The latest call was refused before any message. If no other follows, peers that
  /// made it without the mistake are told when the plan is destroyed.
  void note_refusal() noexcept { refusal_ = Failure::of_current_exception(comm().rank); }
  bool take_roll(std::string_view operation, std::int64_t number, const std::exception_ptr& refusal);
  PendingExchange& idle_exchange();
  /// Fills in `arguments_`.
  std::shared_ptr<const Schedule> schedule_for(std::span<const Field> fields, const ExchangeOptions& options);
  void on_every_rank_or_none(const std::function<void()>& work);

  /// Once peers are involved, a failure leaves them waiting unless they are told.
  template <class Work>
  auto telling_peers_of_failure(PendingExchange* exchange, const Work& work);

  PlanOptions options_;
  Mailbox mailbox_;
  TermsBook terms_;
  int device_;
  Router router_;
  std::shared_ptr<Geometry> geometry_;
  ScheduleCache schedules_;
  std::vector<std::unique_ptr<PendingExchange>> exchanges_;  // as many as have been in flight at once
  Arguments arguments_;
  std::optional<Failure> refusal_;
  std::vector<std::weak_ptr<BoundState>> dependents_;
  std::string_view obstacle_;
  bool vets_ = false;
};

}  // namespace twinmem::mpi::detail
