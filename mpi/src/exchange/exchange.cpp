#include "exchange/exchange.hpp"

#include <algorithm>

#include "core/runtime.hpp"
#include "exchange/driver.hpp"
#include "exchange/start_order.hpp"

namespace twinmem::mpi::detail {

std::string_view Phases::name() const {
  if (start && finish) return "BoundExchange::enqueue";
  return start ? "BoundExchange::start" : "BoundExchange::finish";
}

void record_call(SyncPoint& previous_call, Phases phases, const StreamRef& stream) {
  // A finish on another stream must not wait for the work that is meant to overlap the exchange, so the event
  // of a start is recorded at once.
  phases.finish ? previous_call.record_lazily(runtime().streams, stream)
                : previous_call.record(runtime().streams, stream);
}

void Exchange::require_turn(State state, Phases phases) {
  if (state == State::Started && phases.start)
    throw Error("twinmem: a bound exchange was started again before its finish");
  if (state != State::Started && !phases.start)
    throw Error("twinmem: finish was called on a bound exchange that has had no start");
}

Exchange::Exchange(std::shared_ptr<PeerMonitor> monitor, int device, ExchangeMode mode)
    : monitor_(std::move(monitor)),
      meter_(monitor_->meter() != nullptr ? std::make_unique<ExchangeMeter>(*monitor_->meter()) : nullptr),
      device_(device),
      mode_(mode) {}

Exchange::~Exchange() = default;

Stage& Exchange::stage(std::size_t index) {
  if (index == stages_.size()) stages_.push_back({{monitor_->comm(), device_, mode_}, index});
  return stages_[index];
}

void Exchange::prepare(Stage& stage, std::shared_ptr<Schedule> schedule,
                       std::shared_ptr<const Arguments> arguments) {
  arguments_ = std::move(arguments);
  if (meter_ && stage.schedule != schedule) meter_->set_schedule(stage.index, *schedule, monitor_->comm());
  stage.schedule = std::move(schedule);
  stage.context.host_work = stage.schedule->host_work;
  stage.context.bases.assign(stage.schedule->base_count, nullptr);
  std::ranges::copy(arguments_->bases, stage.context.bases.begin());
  stage.connections.clear();
  for (const auto& [transport, messages] : stage.schedule->by_transport) {
    if (!stage.by_transport.contains(transport))
      stage.by_transport.emplace(transport, transport->connect(stage.context));
    stage.connections.push_back(stage.by_transport.at(transport).get());
    stage.connections.back()->prepare(messages);
  }
}

std::span<const Operand> Exchange::arrays_of(Phases phases) const {
  const std::size_t inputs = arguments_->input_arrays;
  if (!phases.start) return arrays().subspan(inputs);
  return inputs != 0 && access_of(phases) == Access::Read ? arrays().first(inputs) : arrays();
}

Access Exchange::access_of(Phases phases) const {
  const bool start_writes = stages_.size() > 1 || stages_.front().schedule->packing_writes_fields;
  return phases.finish || start_writes ? Access::ReadWrite : Access::Read;
}

void Exchange::run(Phases phases, const StreamRef& stream) {
  require_turn(state_, phases);
  const CallTimer timer(meter_ ? &meter_->operation() : nullptr);
  driver_->submit(phases, stream);
  if (meter_ && phases.start) meter_->add_rounds(1);
}

void Exchange::queue(Phases phases, StreamBatch& batch) {
  const auto waits_for_peers = [](const Stage& stage) { return stage.needs(&Connection::Needs::poll); };
  const bool orders_start =
      phases.start && batch.stream().captured && std::ranges::any_of(stages_, waits_for_peers);
  if (orders_start) follow_previous_start(batch.flush());
  for (Stage& stage : stages_) {
    // A start runs all stages but for the last one's finish.
    const bool is_last = &stage == &stages_.back();
    const bool finishes = is_last ? phases.finish : phases.start;
    stage.chunks_unpacked = 0;
    if (phases.start) start(stage, finishes, batch);
    if (orders_start && is_last) mark_start(batch.flush());
    while (finishes && stage.chunks_unpacked < stage.schedule->chunks_in) unpack_next_chunk(stage, batch);
  }
  batch.flush();
}

void Exchange::start(Stage& stage, bool finish_follows, StreamBatch& batch) {
  const Schedule& schedule = *stage.schedule;
  const bool unpacks_early = finish_follows && schedule.chunks_out > 1 && schedule.may_unpack_early;
  for (std::size_t chunk = 0; chunk < schedule.chunks_out; ++chunk) {
    run_step(stage, *schedule.packing, chunk, batch, driver_->before_packing(stage, chunk, batch));
    for (Connection* connection : stage.connections) connection->send(chunk, batch);
    driver_->after_packing(stage, chunk, batch);
    while (unpacks_early && stage.chunks_unpacked < schedule.chunks_in &&
           driver_->has_arrived(stage, stage.chunks_unpacked))
      unpack_next_chunk(stage, batch);
  }
}

void Exchange::unpack_next_chunk(Stage& stage, StreamBatch& batch) {
  const std::size_t chunk = stage.chunks_unpacked++;
  driver_->before_unpacking(stage, chunk, batch);
  for (Connection* connection : stage.connections) connection->receive(chunk, batch);
  run_step(stage, *stage.schedule->unpacking, chunk, batch);
}

void Exchange::run_step(Stage& stage, const Launches& step, std::size_t chunk, StreamBatch& batch,
                        const CompletionFlag& completion) {
  const bool on_device = step.has_work(chunk, Side::Device);
  const bool on_host = step.has_work(chunk, Side::Host);
  if (on_device || on_host) {
    const TraceSpan span(runtime().timeline.get(), step.name(), {}, 0, batch.flush());
    if (on_device) {
      step.run(chunk, Side::Device, stage.context.bases, batch.stream(), stage.context.rounds_on_device,
               on_host ? CompletionFlag{} : completion);
    }
    if (on_host) driver_->run_on_host(stage, step, chunk, batch);
  }
  if (completion && (on_host || !on_device)) batch.add(completion.step);
}

void Exchange::follow_previous_call(const StreamRef& stream) {
  const StreamId previous = previous_call_.stream();
  if (!stream || previous == no_stream) return;
  auto& failures = runtime().streams.failures();
  if (previous != stream.id && !stream.captured && failures.any_pending())
    failures.inherit(previous, stream.id);
  previous_call_.make_wait(stream);
}

void Exchange::advance(Phases phases, const StreamRef& stream) {
  state_ = state_after(phases);
  if (mode_.bound) {
    record_call(previous_call_, phases, stream);
  } else if (phases.finish) {
    arguments_.reset();  // The plan can now reuse that memory for another call.
  }
}

void Exchange::stop(const Failure& cause) noexcept {
  if (state_ == State::Stopped) return;
  driver_->stop(cause);
  state_ = State::Stopped;
}

void Exchange::shut_down(const Failure& cause) noexcept {
  for (const Stage& stage : stages_) {
    for (Connection* connection : stage.connections) connection->shut_down(cause);
  }
  monitor_->shut_down(cause);
}

void Exchange::abort_connections() noexcept {
  for (const Stage& stage : stages_) {
    for (Connection* connection : stage.connections) connection->abort();
  }
}

bool Exchange::streams_are_done(const ReleaseLimits& limits, bool event_covers_all_work) noexcept {
  try {
    if (event_covers_all_work && previous_call_.poll()) return true;
    if (!(event_covers_all_work ? limits.may_wait_for_queued_rounds : limits.may_wait_for_device))
      return false;
    runtime().streams.wait_all();
    return true;
  } catch (...) {
    return false;  // The stream is being captured, or the device has failed.
  }
}

bool Exchange::try_release(const ReleaseLimits& limits) noexcept {
  if (!driver_->try_release(limits)) return false;
  if (mode_.bound) release_later(monitor_);
  bool closed = true;
  for (const Stage& stage : stages_) {
    for (const auto& entry : stage.by_transport)
      closed = entry.second->try_release(limits, monitor_->peers_have_shut_down()) && closed;
    if (!mode_.bound) continue;  // Other plain exchanges may share the schedule.
    stage.schedule->packing->release_idle();
    stage.schedule->unpacking->release_idle();
  }
  return closed;
}

}  // namespace twinmem::mpi::detail
