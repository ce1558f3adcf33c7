#include "exchange/plan_state.hpp"

#include "exchange/cleanup.hpp"

namespace twinmem::mpi::detail {

PlanState::PlanState(Collective& collective, std::shared_ptr<OwnedCommunicator> comm,
                     const PlanOptions& options, std::unique_ptr<PlanMeter> meter)
    : comm_(std::move(comm)),
      device_(runtime().streams.current_device()),
      options_{options.transport.value_or(runtime().config.transport), options.timeout},
      monitor_(std::make_shared<PeerMonitor>(comm_, options.timeout, std::move(meter))),
      selector_(std::in_place, collective, TransportContext{comm_, device_, options.timeout},
                options_.transport.value()),
      exchanges_(std::in_place, monitor_, device_pattern_, route_table_) {}

PlanState::~PlanState() {
  // If the latest call was refused, peers that made it without the mistake are still waiting, and learn of it
  // now.
  monitor_->shut_down(exchanges_->latest_refusal());
  for (const auto& weak : bound_) {
    if (const auto bound = weak.lock()) bound->release("the plan of this bound exchange has been destroyed");
  }
  reductions_.reset();
  exchanges_.reset();
  selector_.reset();
  release_later(std::move(monitor_));
  comm_.reset();
  release_unused(Occasion::PlanChanges);
}

Routes PlanState::routes() const {
  Routes routes = {{}, std::string(why_bound_exchanges_block_)};
  for (const int rank : pattern().peers()) {
    PeerRoutes& peer =
        routes.peers.emplace_back(PeerRoutes{rank, route_table_.route(rank, DriverKind::Host), {}});
    if (driver_of_latest_bind_) peer.bound = route_table_.route(rank, *driver_of_latest_bind_);
  }
  return routes;
}

Collective PlanState::collective(std::string_view operation, Collective::Wait wait) {
  require_mpi(operation);
  if (comm_->is_abandoned()) exchanges().require_working();
  return {*comm_, operation, monitor_.get(), wait};
}

PlanState::Rebuild PlanState::prepare_rebuild(Collective& collective, std::unique_ptr<Pattern> pattern) {
  const std::vector<int> peers = pattern->peers();
  Rebuild rebuild = {std::make_shared<DevicePattern>(std::move(pattern), device_),
                     route_table_,
                     {peers, comm().rank},
                     peers};
  selector_->on_rebuild(Transport::RebuildStep::Begins, peers);
  selector_->select(collective, peers, DriverKind::Host, rebuild.routes);
  return rebuild;
}

void PlanState::commit(Rebuild rebuild) noexcept {
  selector_->on_rebuild(Transport::RebuildStep::Succeeds, rebuild.peers);
  monitor_->set_peers(std::move(rebuild.monitored));
  exchanges_->reset(std::move(rebuild.peers));
  route_table_ = std::move(rebuild.routes);
  device_pattern_ = std::move(rebuild.device_pattern);
  driver_of_latest_bind_.reset();
  why_bound_exchanges_block_ = {};
  for (const auto& weak : bound_) {
    if (const auto bound = weak.lock())
      bound->stop("the plan of this bound exchange has been rebuilt; bind again");
  }
}

void PlanState::replace_pattern(std::unique_ptr<Pattern> pattern) {
  selector_->on_rebuild(Transport::RebuildStep::Succeeds, pattern->peers());
  exchanges_->reset(std::nullopt);
  device_pattern_ = std::make_shared<DevicePattern>(std::move(pattern), device_);
}

void PlanState::before_exchange(std::span<const Field> fields, const ExchangeOptions& options) {
  if (!checks_next_exchange_) return;
  exchanges().wait_for_peers();
  collective("an exchange", Collective::Wait::UntilTimeout).run([&](Collective& /*call*/) {
    exchanges().check_arguments(fields, options);
  });
  checks_next_exchange_ = false;
}

void PlanState::add_bound(const std::shared_ptr<BoundState>& bound) {
  // Sweeping only a full vector, and then leaving half of it free, keeps the cost of a call constant.
  if (bound_.size() == bound_.capacity()) {
    std::erase_if(bound_, std::mem_fn(&std::weak_ptr<BoundState>::expired));
    bound_.reserve(2 * bound_.size());
  }
  bound_.push_back(bound);
}

void PlanState::record_bind(RouteTable routes, std::string_view why_it_blocks) noexcept {
  route_table_ = std::move(routes);
  driver_of_latest_bind_ = why_it_blocks.empty() ? DriverKind::Stream : DriverKind::Host;
}

}  // namespace twinmem::mpi::detail
