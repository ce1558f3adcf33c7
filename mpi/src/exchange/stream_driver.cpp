#include "exchange/stream_driver.hpp"

#include <algorithm>

#include "comm/peer_wait_pause.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi::detail {
namespace {

std::vector<std::unique_ptr<ChunkFlags>> make_flags(Exchange& exchange) {
  std::vector<std::unique_ptr<ChunkFlags>> flags(exchange.stages().size());
  for (const Stage& stage : exchange.stages()) {
    if (stage.needs(&Connection::Needs::post)) {
      flags[stage.index] = std::make_unique<ChunkFlags>(stage.schedule->chunks_out, stage.schedule->chunks_in,
                                                        exchange.device());
    }
  }
  return flags;
}

/// Returns true for a small exchange through MPI. Its time is mostly the host's calls to CUDA, of which a
/// graph saves two in three. A timeline needs the separate calls, and NCCL's kernels cannot be added to a
/// graph by hand.
bool is_worth_a_graph(Exchange& exchange) {
  const auto is_small = [](const Stage& stage) {
    return !stage.needs(&Connection::Needs::check_every_round) && !stage.schedule->host_work &&
           stage.schedule->packing->is_small() && stage.schedule->unpacking->is_small();
  };
  const auto posts = [](const Stage& stage) { return stage.needs(&Connection::Needs::post); };
  return std::ranges::all_of(exchange.stages(), is_small) && std::ranges::any_of(exchange.stages(), posts) &&
         runtime().timeline == nullptr;
}

}  // namespace

StreamDriver::StreamDriver(Exchange& exchange)
    : exchange_(exchange), flags_(make_flags(exchange)), progress_(exchange, flags_) {
  for (const Stage& stage : exchange.stages()) {
    const Schedule& schedule = *stage.schedule;
    for (const Launches* step : {schedule.packing.get(), schedule.unpacking.get()}) {
      for (std::size_t chunk = 0; chunk < std::max(schedule.chunks_out, schedule.chunks_in); ++chunk) {
        if (!step->has_work(chunk, Side::Host)) continue;
        host_work_.try_emplace({step, chunk}, [&context = stage.context, step, chunk] {
          step->run(chunk, Side::Host, context.bases, {}, context.rounds_on_host, {});
        });
      }
    }
  }
  access_storage_.reserve(exchange.arrays().size());
  if (progress_.checks_every_round()) exchange.outcomes()->set_poll(ProgressThread::poll);
  communication().load_kernels(exchange.device());
  ProgressThread::instance().add(progress_, exchange.device());
}

StreamDriver::~StreamDriver() { ProgressThread::instance().remove(progress_); }

void StreamDriver::prebuild_round() {
  if (!is_worth_a_graph(exchange_)) return;
  const OwnedStream owned;
  const StreamRef stream = runtime().streams.resolve_uncaptured(owned, "building a graph");
  whole_round_ = communication().build_graph(stream.native, [&] {
    StreamBatch batch(stream, true);
    exchange_.queue({.start = true, .finish = true}, batch);
  });
}

void StreamDriver::open() noexcept {
  ProgressThread::instance().change(progress_, std::mem_fn(&StreamProgress::open));
}

void StreamDriver::submit(Phases phases, const StreamRef& stream) {
  if (stream) return submit_to(phases, stream);
  if (!own_stream_) {
    const DeviceScope scope(runtime().backend->devices(), exchange_.device());
    own_stream_.emplace();
  }
  const StreamRef own = runtime().streams.resolve_uncaptured(*own_stream_, phases.name());
  runtime().streams.wait_all();
  submit_to(phases, own);
  runtime().streams.wait(own);
  runtime().streams.throw_if_work_failed({});
}

void StreamDriver::submit_to(Phases phases, const StreamRef& stream) {
  const ScopedAccess access(phases.name(), exchange_.arrays_of(phases), exchange_.access_of(phases),
                            {stream, stream}, &access_storage_);
  exchange_.follow_previous_call(stream);
  try {
    // The round is counted first, since queueing may block behind its own waits, as under
    // CUDA_LAUNCH_BLOCKING.
    add_rounds(phases.start ? 1 : 0, stream);
    queue(phases, stream);
    exchange_.advance(phases, stream);
  } catch (...) {
    event_covers_all_work_ = false;
    exchange_.outcomes()->throw_if_failed();
    abort();  // It is unknown how much of the round is on the stream.
    throw;
  }
}

void StreamDriver::queue(Phases phases, const StreamRef& stream) {
  const TraceSpan span(runtime().timeline.get(), phases.name(), {}, 0, stream);
  if (waits_for_peers()) communication().let_simulated_stream_run(stream.native);
  const bool is_whole_round = phases.start && phases.finish;
  if (whole_round_ && is_whole_round && !stream.captured) return whole_round_->launch(stream.native);
  StreamBatch batch(stream, is_whole_round);
  exchange_.queue(phases, batch);
}

void StreamDriver::capture_in_programs_graph(Phases phases, const StreamRef& stream) {
  Exchange::require_turn(captured_state_, phases);
  const ScopedAccess access(phases.name(), exchange_.arrays_of(phases), exchange_.access_of(phases),
                            {stream, stream});
  // The call before a start may belong to another capture.
  if (!phases.start) captured_call_.make_wait(stream);
  if (waits_for_peers())
    runtime().streams.failures().add(exchange_.outcomes(), FallibleWork::all_rounds, stream.id);
  progress_.set_in_programs_graph();
  if (waits_for_peers()) ProgressThread::instance().notify(progress_);
  queue(phases, stream);
  captured_state_ = Exchange::state_after(phases);
  record_call(captured_call_, phases, stream);
}

void StreamDriver::add_rounds(std::uint64_t rounds, const StreamRef& stream) {
  if (!waits_for_peers()) return;
  runtime().streams.failures().add(exchange_.outcomes(), progress_.queued_rounds() + rounds, stream.id);
  if (rounds == 0) return;
  progress_.add_queued_rounds(rounds);
  ProgressThread::instance().notify(progress_);
  PeerWaitPause::wait_until_over();
}

void StreamDriver::remove_rounds(std::uint64_t rounds) noexcept {
  if (waits_for_peers()) progress_.remove_queued_rounds(rounds);
}

void StreamDriver::join(const StreamRef& stream) {
  for (Connection* connection : exchange_.stages().back().connections) connection->join(stream);
}

void StreamDriver::run_on_host(Stage& /*stage*/, const Launches& step, std::size_t chunk,
                               StreamBatch& batch) {
  host_work_.at({&step, chunk}).submit(batch.flush().native);
}

CompletionFlag StreamDriver::before_packing(Stage& stage, std::size_t chunk, StreamBatch& batch) {
  const std::unique_ptr<ChunkFlags>& flags = flags_[stage.index];
  return flags ? flags->flag_after_packing(chunk, batch) : CompletionFlag{};
}

void StreamDriver::before_unpacking(Stage& stage, std::size_t chunk, StreamBatch& batch) {
  if (const auto& flags = flags_[stage.index]) flags->queue_wait_for_arrival(chunk, batch);
}

void StreamDriver::abort() noexcept {
  const Failure failure = Failure::of_current_exception(progress_.rank());
  ProgressThread::instance().change(progress_, [&](StreamProgress& progress) {
    progress.poll(Clock::now());  // Rounds that are already complete must stay right.
    progress.abort(failure);
  });
  runtime().streams.failures().set_reported(*exchange_.outcomes());
}

void StreamDriver::abort_if_device_failed() noexcept {
  if (!waits_for_peers() || Recording::on_this_thread() != nullptr) return;
  try {
    runtime().backend->streams().is_idle(
        runtime().streams.internal(InternalStream::Blocking, exchange_.device()).native);
  } catch (...) {
    abort();
  }
}

void StreamDriver::look_for_failures() noexcept {
  if (!waits_for_peers()) return;
  abort_if_device_failed();
  ProgressThread::instance().change(progress_, std::mem_fn(&StreamProgress::look_for_failed_peers));
}

void StreamDriver::stop(const Failure& cause) noexcept {
  abort_if_device_failed();
  // A start may have left work on NCCL's stream, which only a finish joins.
  if (exchange_.state() == Exchange::State::Started) event_covers_all_work_ = false;
  // Only a wait shows whether launches of a graph that the program has captured itself are pending.
  if (progress_.is_in_programs_graph() &&
      (Recording::on_this_thread() != nullptr ||
       !or_warn("ending a bound exchange", [] { runtime().streams.wait_all(); })))
    event_covers_all_work_ = false;
  ProgressThread::instance().change(progress_, [&](StreamProgress& progress) { progress.stop(cause); });
}

void StreamDriver::set_unowned() noexcept {
  ProgressThread::instance().change(progress_, std::mem_fn(&StreamProgress::set_unowned));
}

bool StreamDriver::try_release(const ReleaseLimits& limits) noexcept {
  const auto has_ended = [&] {
    bool ended = false;
    ProgressThread::instance().change(progress_, [&](StreamProgress& progress) {
      progress.poll(Clock::now());
      ended = progress.has_ended();
    });
    return ended;
  };
  if (!limits.may_wait_for_queued_rounds && !has_ended()) return false;
  if (!exchange_.streams_are_done(limits, event_covers_all_work_) || !has_ended()) return false;
  for (const auto& flags : flags_) {
    if (flags) flags->release_idle();
  }
  return true;
}

}  // namespace twinmem::mpi::detail
