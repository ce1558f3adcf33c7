#include "exchange/host_driver.hpp"

#include <algorithm>

#include "core/runtime.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Returns true if every connection's progress satisfies the predicate. It polls all of them in any case.
template <class Predicate>
bool poll_all(const Stage& stage, const Predicate& is_enough) {
  bool enough = true;
  for (Connection* connection : stage.connections) enough = is_enough(connection->poll()) && enough;
  return enough;
}

bool is_complete(const Stage& stage) {
  return poll_all(stage, [](const Progress& progress) { return !progress.is_waiting(); });
}

bool chunk_has_arrived(const Stage& stage, std::size_t chunk) {
  return poll_all(stage, [&](const Progress& progress) { return progress.arrived > chunk; });
}

}  // namespace

template <class Work>
auto HostDriver::failing_on_error(const Work& work) {
  try {
    // A GPU-aware MPI needs the device to be current whenever it may move device memory.
    std::optional<DeviceScope> scope;
    if (exchange_.stages().back().schedule->gives_mpi_device_memory)
      scope.emplace(runtime().backend->devices(), exchange_.device());
    return work();
  } catch (...) {
    Failure failure = Failure::of_current_exception(exchange_.monitor().comm().rank);
    failure.aborted = true;
    exchange_.outcomes()->fail(failure);
    exchange_.shut_down(failure);
    abort();
    throw;
  }
}

void HostDriver::submit(Phases phases, const StreamRef& stream) {
  programs_stream_ = stream;
  failing_on_error([&] { run(phases); });
}

void HostDriver::run(Phases phases) {
  const Schedule& schedule = *exchange_.stages().back().schedule;
  stream_ = {};
  if (schedule.device_work)
    stream_ = programs_stream_ ? programs_stream_
                               : runtime().streams.internal(InternalStream::Blocking, exchange_.device());
  const StreamRef& stream = stream_;
  if (!phases.start) runtime().streams.refuse_capture(programs_stream_.native, "the end of an exchange");
  exchange_.follow_previous_call(programs_stream_);
  // An `ipc` peer of a bound exchange waits for this rank's stream, and not for a message.
  if (stream && exchange_.is_bound()) communication().let_simulated_stream_run(stream.native);
  must_access_fields_ = !phases.start;
  if (phases.start) {
    ++rounds_;
    access_fields(phases);
    stream && !schedule.host_work ? last_unpack().make_wait(stream) : last_unpack().wait();
  }

  StreamBatch batch(stream, phases.start && phases.finish);
  exchange_.queue(phases, batch);
  if (phases.finish) {
    if (stream && programs_stream_) last_unpack().record(runtime().streams, stream);
    for (Stage& stage : exchange_.stages()) wait_until(stage, [&] { return is_complete(stage); });
  }
  // Without a stream, the program cannot order its next work after the library's own stream.
  if (stream && !programs_stream_)
    phases.finish ? runtime().streams.wait_for_results(stream) : runtime().streams.wait(stream);
  access_.reset();
  exchange_.advance(phases, programs_stream_);
}

void HostDriver::access_fields(Phases phases) {
  const bool host_fields = exchange_.stages().back().context.host_work;
  // Neither the host nor the library's own stream is ordered after the program's earlier work.
  if (!programs_stream_ || host_fields) runtime().streams.wait_for_results(programs_stream_);
  // If the host does no work, any field in host memory is pinned, and the stream's kernels use it.
  const ScopedAccess::StreamsBySide streams = {host_fields ? StreamRef{} : programs_stream_,
                                               programs_stream_};
  access_.emplace("an exchange", exchange_.arrays_of(phases), exchange_.access_of(phases), streams,
                  &access_storage_);
}

void HostDriver::run_on_host(Stage& stage, const Launches& step, std::size_t chunk, StreamBatch& batch) {
  if (&step == stage.schedule->unpacking.get() && stage.schedule->host_reads_kernels_results &&
      batch.stream())
    runtime().streams.wait(batch.flush());
  step.run(chunk, Side::Host, stage.context.bases, {}, nullptr, {});
}

CompletionFlag HostDriver::before_packing(Stage& stage, std::size_t chunk, StreamBatch& /*batch*/) {
  if (chunk == 0) chunks_posted_ = 0;
  uses_packed_flag_ = stage.schedule->chunks_out == 1 && stage.schedule->packing->is_small() &&
                      stage.schedule->packing->has_work(0, Side::Device) &&
                      stage.needs(&Connection::Needs::post) &&
                      (packed_flag_ || communication().supports_stream_mem_ops(exchange_.device()));
  if (!uses_packed_flag_) return {};
  if (!packed_flag_) packed_flag_.emplace(exchange_.device());
  return packed_flag_->next();
}

// The host posts a chunk only after it has queued the packing of the next one, so the device stays busy.
// Packing runs no further ahead, so that MPI still finds each chunk in the processor's cache.
void HostDriver::after_packing(Stage& stage, std::size_t chunk, StreamBatch& batch) {
  const std::size_t chunks = stage.schedule->chunks_out;
  if (!stage.needs(&Connection::Needs::post)) return;
  const StreamRef& stream = batch.flush();
  if (uses_packed_flag_) {
    packed_flag_->wait(stream);
  } else if (stream) {
    chunks > 1 ? packed_.at(chunk % 2).record(runtime().streams, stream) : runtime().streams.wait(stream);
  }
  const std::size_t postable = stream && chunk + 1 < chunks ? chunk : chunk + 1;
  for (; chunks_posted_ < postable; ++chunks_posted_) {
    packed_.at(chunks_posted_ % 2).wait();
    for (Connection* connection : stage.connections) {
      if (connection->needs().post) connection->post(chunks_posted_);
    }
  }
}

bool HostDriver::has_arrived(Stage& stage, std::size_t chunk) {
  return chunks_posted_ != 0 && chunk_has_arrived(stage, chunk);
}

void HostDriver::before_unpacking(Stage& stage, std::size_t chunk, StreamBatch& /*batch*/) {
  if (!stage.connections.empty()) {
    const TraceSpan span(runtime().timeline.get(), "halo wait");
    wait_until(stage, [&] { return chunk_has_arrived(stage, chunk); });
  }
  // Work since the start may be reading what is about to change. Waiting for it only now lets MPI overlap it.
  if (std::exchange(must_access_fields_, false)) access_fields({.start = false, .finish = true});
}

template <class IsDone>
void HostDriver::wait_until(Stage& stage, const IsDone& is_done) {
  const auto check = [&](Clock::time_point since) { check_peers(stage, since); };
  ExchangeMeter* const meter = exchange_.meter();
  if (meter == nullptr) return PeerMonitor::wait_until(is_done, check);
  const ScopeExit end_sample([&] { meter->sampler().end(Clock::now()); });
  const auto sample_and_test = [&] {
    if (const Clock::time_point now = Clock::now(); meter->sampler().is_due(now)) {
      meter->sampler().begin(now);
      for (Connection* connection : stage.connections) meter->add_awaited(stage.index, *connection);
    }
    return is_done();
  };
  if (!is_done()) PeerMonitor::wait_until(sample_and_test, check);
}

void HostDriver::check_peers(Stage& stage, std::optional<Clock::time_point> waiting_since) {
  PeerMonitor& monitor = exchange_.monitor();
  monitor.poll();
  std::vector<Envelope> awaited;
  for (Connection* connection : stage.connections) {
    const Failure* const failure = connection->failure(rounds_);
    const std::size_t before = awaited.size();
    connection->list_awaited(awaited);
    if (failure != nullptr && awaited.size() != before) throw PeerFailed(*failure);
  }
  if (signatures_ != nullptr) {
    for (const Envelope& envelope : awaited) signatures_->look_for_mismatch(envelope.rank);
  }
  monitor.check_awaited(awaited, rounds_, waiting_since);
}

bool HostDriver::test() {
  return failing_on_error([&] {
    Stage& stage = exchange_.stages().back();
    if (is_complete(stage)) return true;
    check_peers(stage, std::nullopt);
    return false;
  });
}

void HostDriver::check_idle(bool wait) {
  if (wait) last_unpack().wait();
  if (!last_unpack().poll()) return;
  for (const auto& entry : exchange_.stages().back().by_transport) entry.second->on_idle();
}

template <class Wait>
bool HostDriver::wait_for_kernels(std::string_view occasion, const Wait& wait) noexcept {
  if (or_warn(occasion, wait)) return true;
  has_aborted_ = true;
  for (const auto& entry : exchange_.stages().back().by_transport) entry.second->on_device_failure();
  return false;
}

void HostDriver::abort() noexcept {
  if (std::exchange(has_aborted_, true)) return;
  exchange_.abort_connections();
  access_.reset();
  if (exchange_.is_bound()) return;
  // The program may now free the fields. Only this exchange's stream is waited for, since others may be
  // waiting for late peers.
  const bool has_waited = wait_for_kernels("abandoning an exchange", [&] {
    last_unpack().wait();
    if (stream_)
      runtime().streams.capturing(stream_.native) ? runtime().streams.wait_all()
                                                  : runtime().streams.wait(stream_);
  });
  // NCCL has work on a stream of its own too.
  streams_are_done_ = has_waited && !exchange_.stages().back().needs(&Connection::Needs::check_every_round);
}

void HostDriver::stop(const Failure& cause) noexcept {
  if (has_aborted_) return;
  const bool in_a_round = exchange_.state() == Exchange::State::Started;
  if (exchange_.is_bound()) {
    Failure told = cause;
    told.aborted = in_a_round;
    told.first_missed = in_a_round ? 0 : rounds_ + 1;
    exchange_.shut_down(told);
  }
  if (in_a_round) abort();
}

bool HostDriver::has_unpacked(const ReleaseLimits& limits) noexcept {
  bool is_complete = false;
  wait_for_kernels("destroying a plan", [&] {
    if (limits.may_wait_for_device) last_unpack().wait();
    is_complete = last_unpack().poll();
  });
  return is_complete;
}

bool HostDriver::try_release(const ReleaseLimits& limits) noexcept {
  if (!streams_are_done_) {
    streams_are_done_ = exchange_.is_bound() || has_aborted_
                            ? exchange_.streams_are_done(limits, !has_aborted_)
                            : has_unpacked(limits);
  }
  if (streams_are_done_ && packed_flag_) packed_flag_->release_idle();
  return streams_are_done_;
}

}  // namespace twinmem::mpi::detail
