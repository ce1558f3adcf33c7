#include "api/bind.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "api/make_plan.hpp"
#include "exchange/attendant.hpp"
#include "exchange/blocking_exchange.hpp"
#include "exchange/streamed_exchange.hpp"

namespace twinmem::mpi::detail {
namespace {

/// What keeps an exchange from being only work on a stream.
enum class Obstacle : std::uint8_t { None, ThreadLevel, NoFlags, NoDevice };

std::string_view advice_on(Obstacle obstacle) {
  constexpr std::array<std::string_view, 4> advice = {
      "", "a peer is reached through MPI; start MPI with MPI_Init_thread and MPI_THREAD_MULTIPLE",
      "a device's streams cannot wait on memory; update the driver",
      "a rank has no device, and runs all work as it is submitted"};
  return advice.at(static_cast<std::size_t>(obstacle));
}

/// One call of `bind`, on one rank. Each step is collective.
class Binder {
 public:
  Binder(PlanState& plan, std::span<const Field> fields) : plan_(plan), fields_(fields) {}

  /// Checks the arguments here and with the peers, and works out the stages.
  void draft(ExchangeOptions options) {
    plan_.require_working();
    options.stream = {};
    stages_ = plan_.pattern().stages(options);
    arguments_.fill(fields_, stages_.front(), plan_.pattern(), plan_.device());
    const std::vector<int>& peers = plan_.pattern().peers();
    const std::vector<bool> same_side =
        agree_on_terms(plan_.comm(), peers, arguments_.terms(plan_.pattern()), arguments_.any_on(Side::Host));
    plan_.router().connect_for_binding(peers);
    for (const ExchangeOptions& stage : stages_) {
      Schedule& schedule =
          schedules_.emplace_back(Schedule{plan_.pattern().call(stage), arguments_.layouts, Use::Bound});
      work_out(schedule, *plan_.geometry(), plan_.router(), same_side);
    }
    if (schedules_.size() == 1) schedules_.front().writes.describe(arguments_.layouts, arguments_.arrays);
  }

  /// The same on every rank, since both ends of a message must be of one kind.
  Obstacle find_obstacle() const {
    Obstacle own = Obstacle::None;
    if (!far_peers().empty() && !any_thread_may_call_mpi()) own = Obstacle::ThreadLevel;
    if (!has_flags(plan_.device())) own = backend_traits().discrete ? Obstacle::NoFlags : Obstacle::NoDevice;
    std::array worst = {static_cast<int>(own)};
    reduce_over_ranks<int>(plan_.comm(), worst, MPI_INT, MPI_MAX);
    return static_cast<Obstacle>(worst[0]);
  }

  /// `bound` is set early, and must outlive the ranks' agreement on a failure: until then peers may be
  /// mapping its buffers.
  std::shared_ptr<Circuit> make_streamed(const std::shared_ptr<OwnedCommunicator>& comm,
                                         std::shared_ptr<BoundState>& bound) {
    // Every rank is here, so each round that a stream waits for has been queued, or never will be.
    Attendant::instance().reap(Attendant::Patience::ForPeers);
    load_kernels(plan_.device());
    std::vector<int> far = far_peers();
    const bool start_writes = schedules_.size() > 1 || schedules_.front().packing_writes_fields;
    auto circuit = std::make_shared<Circuit>(plan_.geometry(), plan_.comm().rank, plan_.options().timeout);
    bound = std::make_shared<StreamedExchange>(circuit, arguments_.arrays, start_writes, plan_.device());
    for (int tag = 0; Schedule & schedule : schedules_)
      circuit->stages()
          .emplace_back(std::move(schedule), arguments_.bases, comm->get(), tag++)
          .wire(plan_.router());
    circuit->watch(comm, std::move(far));
    if (circuit->care() != Care::None) Attendant::instance().start_thread(plan_.device());
    if (circuit->needs_poll()) circuit->outcomes()->set_poll(Attendant::poll);
    return circuit;
  }

  /// Outside `collectively`, since the ranks agree on the new plan's communicator.
  std::shared_ptr<BoundState> make_blocking(Obstacle obstacle, Lifetime lifetime,
                                            std::string_view operation) {
    const std::shared_ptr<PlanState> own =
        make_plan(plan_.comm().handle, plan_.options(), operation,
                  [&](const PlanState& /*own*/) { return plan_.geometry(); });
    std::shared_ptr<BoundState> bound;
    collectively(own->comm(), operation, [&] {
      for (const ExchangeOptions& stage : stages_) own->prepare_collectively(fields_, stage);
      bound =
          std::make_shared<BlockingExchange>(own, fields_, arguments_.arrays, stages_, advice_on(obstacle));
      if (lifetime == Lifetime::WithinPlan) plan_.add_dependent(bound);
    });
    plan_.note_obstacle(advice_on(obstacle));
    return bound;
  }

 private:
  /// Those for which the attendant would call MPI.
  std::vector<int> far_peers() const {
    std::set<int> ranks;
    for (const Schedule& schedule : schedules_) {
      for (const auto& [channel, traffic] : schedule.shipments) {
        for (const Route& route : traffic.routes) {
          if (channel->line_calls_mpi(route.rank)) ranks.insert(route.rank);
        }
      }
    }
    return {ranks.begin(), ranks.end()};
  }

  PlanState& plan_;
  std::span<const Field> fields_;
  std::vector<ExchangeOptions> stages_;
  Arguments arguments_;
  std::vector<Schedule> schedules_;
};

}  // namespace

BoundExchange bind(PlanState& plan, std::span<const Field> fields, const ExchangeOptions& options,
                   Lifetime lifetime, std::string_view operation) {
  OwnedCommunicator duplicate(plan.comm().handle, operation);
  const DeviceScope scope(plan.device());
  Binder binder(plan, fields);
  Obstacle obstacle = Obstacle::None;
  std::shared_ptr<OwnedCommunicator> comm;
  std::shared_ptr<BoundState> bound;
  std::shared_ptr<Circuit> circuit;
  collectively(plan.comm(), operation, [&] {
    refuse_capture({}, operation);
    check_disowned_work();
    binder.draft(options);
    obstacle = binder.find_obstacle();
    if (obstacle != Obstacle::None) return;
    comm = std::make_shared<OwnedCommunicator>(std::move(duplicate));
    circuit = binder.make_streamed(comm, bound);
    if (lifetime == Lifetime::WithinPlan) plan.add_dependent(bound);
  });
  if (obstacle != Obstacle::None) return BoundExchange(binder.make_blocking(obstacle, lifetime, operation));
  Attendant::instance().change(*circuit, std::mem_fn(&Circuit::open));
  return BoundExchange(std::move(bound));
}

}  // namespace twinmem::mpi::detail
