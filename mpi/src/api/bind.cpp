// This file makes every kind of bound exchange.
#include "api/bind.hpp"

#include <fmt/core.h>

#include <array>
#include <set>

#include <twinmem/mpi/allreduce.hpp>

#include "api/make_plan.hpp"
#include "pattern/allreduce_pattern.hpp"

namespace twinmem::mpi {
namespace detail {
namespace {

/// Says why an exchange needs the host driver. If ranks have different reasons, the greatest enumerator is
/// used.
enum class WhyBlocking : std::uint8_t { DoesNotBlock, ThreadLevel, NoStreamMemoryOperations, NoDevice };

std::string_view advice_on(WhyBlocking reason) {
  constexpr std::array<std::string_view, 4> advice = {
      "", "a peer is reached through MPI; start MPI with MPI_Init_thread and MPI_THREAD_MULTIPLE",
      "a device's streams cannot wait on memory; update the driver",
      "a rank has no device, and runs all work as it is submitted"};
  return advice.at(static_cast<std::size_t>(reason));
}

/// Returns true if the peers on that transport send their data or their shutdown messages through MPI.
bool uses_mpi(Route::Kind transport) {
  return transport != Route::Kind::LocalCopy && transport != Route::Kind::Ipc;
}

/// Holds one rank's part of making one bound exchange. It outlives the ranks' last agreement, since until
/// then the peers may be mapping its buffers.
class Binder {
 public:
  /// All bound exchanges that are made from one communicator share one duplicate of it.
  Binder(MPI_Comm parent, std::string_view operation)
      : comm_(duplicate_after_cleanup(parent, operation, Occasion::Bind)), operation_(operation) {}

  const std::shared_ptr<OwnedCommunicator>& comm() const { return comm_; }
  std::string_view why_it_blocks() const { return advice_on(why_blocking_); }
  const std::shared_ptr<BoundState>& bound() const { return bound_; }

  /// Runs the collective call. `work` must call `build`.
  template <class Work>
  BoundExchange run(const Work& work) {
    Collective(*comm_, operation_).run([&](Collective& collective) {
      runtime().streams.refuse_capture(nullptr, operation_);
      runtime().streams.failures().check_disowned();
      // Reusing memory that was released with no stream would wait for streams that wait for other ranks.
      std::optional<Pool::GrowBeforeWaiting> growing;
      if (any_stream_may_wait(true)) growing.emplace();
      work(collective);
    });
    exchange_->monitor().set_peers(std::move(monitored_));
    if (bound_->stream_driver() != nullptr) bound_->stream_driver()->open();
    return BoundExchange(bound_);
  }

  /// Checks the arguments, adds the routes that the exchange needs to `routes`, and makes the exchange.
  void build(Collective& collective, const std::shared_ptr<DevicePattern>& device_pattern,
             const Selector& selector, RouteTable& routes, Timeout timeout, const FieldList& fields,
             ExchangeOptions options, std::unique_ptr<PlanMeter> meter) {
    const DeviceScope scope(runtime().backend->devices(), device_pattern->device());
    const Pattern& pattern = device_pattern->pattern();
    options.stream = {};
    const std::vector<ExchangeOptions> stages = pattern.stages(options);
    const auto arguments = std::make_shared<Arguments>();
    arguments->fill(fields, stages.front(), pattern, device_pattern->device());
    arguments->check_fields(pattern);
    const bool host_fields = arguments->any_on(Side::Host);
    if (pattern.compares_all_ranks()) {
      compare_on_all_ranks(collective, "the fields", arguments->signature(pattern));
      compare_on_all_ranks(collective, "the fields", arguments->types_signature(pattern));
    }
    const KnownStorage storage =
        compare_with_peers(collective, pattern.peers(), arguments->signature(pattern), arguments->storage());

    selector.select(collective, pattern.peers(), DriverKind::Stream, routes);
    const std::int64_t number =
        agree_on_driver_and_number(collective, own_reason(*device_pattern, routes, host_fields));
    const ExchangeMode mode = {why_it_blocks().empty() ? DriverKind::Stream : DriverKind::Host, true};
    if (mode.driver == DriverKind::Host)
      selector.select(collective, pattern.peers(), DriverKind::Host, routes);

    exchange_ =
        std::make_shared<Exchange>(std::make_shared<PeerMonitor>(comm_, timeout, std::move(meter), number),
                                   device_pattern->device(), mode);
    for (std::size_t index = 0; index < stages.size(); ++index) {
      auto schedule = std::make_shared<Schedule>(
          Schedule{pattern.call(stages[index]), arguments->layouts, mode, device_pattern});
      schedule->call.roles = fields.roles;
      build_schedule(*schedule, routes, storage);
      if (stages.size() == 1) schedule->writes.attach_to_arrays(arguments->layouts, arguments->arrays);
      // Two ranks send the messages of their stages in the same order, so the stages can share a tag.
      Stage& stage = exchange_->stage(index);
      stage.context.tag = BoundTags::data_tag(number);
      stage.context.id = std::hash<std::string>{}(fmt::format("{} {} {}", comm_->get().id, number, index));
      stage.context.binding = &collective;
      exchange_->prepare(stage, std::move(schedule), arguments);
      stage.context.binding = nullptr;
    }
    monitored_ = {ranks_reached_through_mpi(), collective.rank()};
    StreamDriver* stream_driver = nullptr;
    if (mode.driver == DriverKind::Stream) {
      stream_driver = &exchange_->make_driver<StreamDriver>();
      stream_driver->prebuild_round();
    } else {
      exchange_->make_driver<HostDriver>();
    }
    bound_ = std::make_shared<BoundState>(exchange_, stream_driver, why_it_blocks());
  }

 private:
  WhyBlocking own_reason(const DevicePattern& device_pattern, const RouteTable& routes,
                         bool host_fields) const {
    if (!communication().supports_stream_mem_ops(device_pattern.device()))
      return runtime().backend->traits().discrete ? WhyBlocking::NoStreamMemoryOperations
                                                  : WhyBlocking::NoDevice;
    const auto needs_thread = [&](int rank) {
      const Route::Kind transport = routes.route(rank, DriverKind::Stream).kind;
      const bool nccl_to_itself = transport == Route::Kind::Nccl && rank == comm_->get().rank && !host_fields;
      return uses_mpi(transport) && !nccl_to_itself;
    };
    return !any_thread_may_call_mpi() && std::ranges::any_of(device_pattern.pattern().peers(), needs_thread)
               ? WhyBlocking::ThreadLevel
               : WhyBlocking::DoesNotBlock;
  }

  /// Both ends of a message need the same driver and the same tag. Returns the number that gives the tags.
  /// Once MPI's tags have wrapped around, the ranks may need several agreements to find one that is free on
  /// all.
  std::int64_t agree_on_driver_and_number(Collective& collective, WhyBlocking own) {
    for (std::int64_t least = 0;;) {
      const std::int64_t number = comm_->bound_tags().first_free(least);
      const Collective::Values all = collective.agree({-static_cast<std::int64_t>(own), number, -number});
      why_blocking_ = static_cast<WhyBlocking>(-all[0]);
      least = -all[2];
      if (all[1] == least) return number;
    }
  }

  std::vector<int> ranks_reached_through_mpi() const {
    std::set<int> ranks;
    for (const Stage& stage : exchange_->stages()) {
      for (const auto& [transport, messages] : stage.schedule->by_transport) {
        if (!uses_mpi(transport->kind())) continue;
        for (const PeerMessages& peer : messages.peers) ranks.insert(peer.rank);
      }
    }
    return {ranks.begin(), ranks.end()};
  }

  std::shared_ptr<OwnedCommunicator> comm_;
  std::string_view operation_;
  WhyBlocking why_blocking_ = WhyBlocking::DoesNotBlock;
  std::shared_ptr<Exchange> exchange_;
  PeerMonitor::Peers monitored_;
  std::shared_ptr<BoundState> bound_;
};

}  // namespace

BoundExchange bind_allreduce(MPI_Comm comm, const Field& values, Reduce reduce, const PlanOptions& given) {
  constexpr std::array operations = {Operation::ReverseSum, Operation::ReverseMin, Operation::ReverseMax};
  Binder binder(comm, "bind_allreduce");
  std::optional<Selector> selector;  // The peers may map its memory until the last agreement.
  return binder.run([&](Collective& collective) {
    const PlanOptions options = checked_options(given);
    const auto which = static_cast<std::size_t>(reduce);
    if (which >= operations.size()) throw Error(fmt::format("{} is not a Reduce", which));
    const auto device_pattern = std::make_shared<DevicePattern>(
        std::make_unique<AllreducePattern>(collective.rank(), collective.size()),
        runtime().streams.current_device());
    selector.emplace(collective, TransportContext{binder.comm(), device_pattern->device(), options.timeout},
                     options.transport.value_or(runtime().config.transport));
    RouteTable routes;
    binder.build(collective, device_pattern, *selector, routes, options.timeout, {{&values, 1}},
                 {.operation = operations.at(which)}, PlanMeter::for_new_plan("bind_allreduce"));
  });
}

BoundExchange bind_listed_fields(PlanState& owner, PlanState& plan, std::string_view operation,
                                 const ExchangeOptions& options,
                                 const std::function<FieldList()>& list_fields) {
  Binder binder(owner.collective(operation).comm().handle, operation);
  RouteTable routes;
  BoundExchange bound = binder.run([&](Collective& collective) {
    owner.exchanges().require_working();
    plan.exchanges().require_working();
    routes = plan.route_table();
    binder.build(collective, plan.device_pattern(), plan.selector(), routes, plan.timeout(), list_fields(),
                 options, PlanMeter::for_call_of(owner.meter(), operation));
    owner.add_bound(binder.bound());
  });
  plan.record_bind(std::move(routes), binder.why_it_blocks());
  owner.record_why_bound_exchanges_block(binder.why_it_blocks());
  return bound;
}

}  // namespace detail

BoundExchange Plan::bind(std::span<const Field> fields, const ExchangeOptions& options) {
  return detail::bind_fields(state(), state(), "bind", options, [&] { return detail::FieldList{fields}; });
}

}  // namespace twinmem::mpi
