#include "exchange/stream_progress.hpp"

#include <algorithm>

namespace twinmem::mpi::detail {
namespace {

/// A connection counts as stalled after this long. Looking for a cause sooner would slow down ordinary
/// rounds.
constexpr std::chrono::milliseconds usual_wait{1};

}  // namespace

StreamProgress::StreamProgress(Exchange& exchange, std::span<const std::unique_ptr<ChunkFlags>> flags)
    : exchange_(exchange), outcomes_(*exchange.outcomes()) {
  for (const Stage& stage : exchange.stages()) {
    for (Connection* connection : stage.connections) {
      const Connection::Needs& needs = connection->needs();
      checks_every_round_ |= needs.check_every_round;
      if (!needs.poll) continue;
      polled_.push_back({connection, stage.index, needs.post ? flags[stage.index].get() : nullptr});
      polling_ = std::max(polling_, needs.post ? Polling::Continuously : Polling::Sometimes);
    }
  }
}

bool StreamProgress::needs_poll() const {
  if (state_ == State::Binding || has_ended()) return false;
  const std::uint64_t queued = queued_;
  return in_flight_ || in_programs_graph_ || std::ranges::any_of(polled_, [&](const Polled& polled) {
           return polled.progress.complete < queued;
         });
}

StreamProgress::Activity StreamProgress::poll(Clock::time_point now) noexcept {
  try {
    const Activity activity = needs_poll() ? poll_connections(now) : Activity{};
    if (state_ != State::Stopping || in_flight_) return activity;
    cause_of_stopping_.first_missed = outcomes_.complete() + 1;
    outcomes_.set_complete(FallibleWork::all_rounds);
    state_ = State::Ended;
    exchange_.shut_down(cause_of_stopping_);
    return {Polling::Never, activity.moved_data};
  } catch (const PeerFailed& error) {
    abort(error.failure());
  } catch (...) {
    abort(Failure::of_current_exception(rank()));
  }
  return {};
}

StreamProgress::Activity StreamProgress::poll_connections(Clock::time_point now) {
  const std::uint64_t queued = queued_;
  // An abort of NCCL lets the stream pack wrong data, so the check comes between seeing a chunk and posting
  // it.
  for (Polled& polled : polled_) {
    if (polled.flags != nullptr) polled.packed = polled.flags->count_packed();
  }
  throw_if_connection_failed();
  Activity activity;
  for (Polled& polled : polled_) {
    if (!poll_one(polled)) continue;
    polled.since = now;
    activity.moved_data |= polled.flags != nullptr;
  }
  publish_complete_rounds();
  if (ExchangeMeter* const meter = exchange_.meter()) measure(*meter, now);
  in_flight_ = false;
  for (const Polled& polled : polled_) {
    if (polled.progress.is_waiting() && now - polled.since > usual_wait) check_stalled(polled);
    in_flight_ |= polled.progress.is_waiting() || polled.progress.complete < queued;
  }
  if (in_flight_ || in_programs_graph_) activity.needed = polling_;
  return activity;
}

bool StreamProgress::poll_one(Polled& polled) {
  if (polled.flags != nullptr && polled.packed == 0) return false;
  // MPI may copy a chunk inside the send. Posting one at a time lets the stream unpack the previous chunk
  // meanwhile.
  const bool posts = polled.posted < polled.packed;
  if (posts) polled.connection->post(polled.posted++);
  const Progress progress = polled.connection->poll();
  if (!posts && progress == polled.progress) return false;
  if (polled.flags != nullptr && progress.is_waiting()) {
    polled.flags->raise_arrived(progress.arrived);
  } else if (polled.flags != nullptr) {
    // The stream of a peer that has aborted may have packed again over what its MPI was still sending.
    throw_if_peer_stopped_before(progress.complete, false);
    polled.flags->end_round();
    polled.packed = polled.posted = 0;
  }
  polled.progress = progress;
  return true;
}

void StreamProgress::publish_complete_rounds() {
  std::uint64_t complete = FallibleWork::all_rounds;
  for (const Polled& polled : polled_) complete = std::min(complete, polled.progress.complete);
  if (polled_.empty() || complete == outcomes_.complete()) return;
  if (checks_every_round_) {
    throw_if_connection_failed();
    throw_if_peer_stopped_before(complete, false);
  }
  outcomes_.set_complete(complete);
}

void StreamProgress::measure(ExchangeMeter& meter, Clock::time_point now) {
  const auto is_waiting = [](const Polled& polled) { return polled.progress.is_waiting(); };
  if (std::ranges::none_of(polled_, is_waiting)) {
    meter.sampler().end(now);
  } else if (meter.sampler().is_due(now)) {
    meter.sampler().begin(now);
    for (const Polled& polled : polled_) {
      if (is_waiting(polled)) meter.add_awaited(polled.stage, *polled.connection);
    }
  }
  const std::uint64_t counted = queued_ + rounds_in_programs_graphs_;
  if (!in_programs_graph_ || outcomes_.complete() <= counted) return;
  meter.add_rounds(outcomes_.complete() - counted);
  rounds_in_programs_graphs_ += outcomes_.complete() - counted;
}

void StreamProgress::throw_if_connection_failed() const {
  if (!checks_every_round_) return;
  for (const Stage& stage : exchange_.stages()) {
    for (const Connection* connection : stage.connections) {
      if (!connection->needs().check_every_round) continue;
      if (const Failure* const failure = connection->failure(FallibleWork::all_rounds))
        throw PeerFailed(*failure);
    }
  }
}

void StreamProgress::throw_if_peer_stopped_before(std::uint64_t round, bool or_aborted) {
  exchange_.monitor().poll();
  exchange_.monitor().throw_if_any_peer(
      [&](const Failure& failure) { return failure.misses(round) || (or_aborted && failure.aborted); });
}

void StreamProgress::check_stalled(const Polled& polled) {
  const std::uint64_t round = polled.progress.complete + 1;
  if (const Failure* const failure = polled.connection->failure(round)) throw PeerFailed(*failure);
  throw_if_peer_stopped_before(round, polled.connection->needs().check_every_round);
  const Timeout timeout = exchange_.monitor().timeout();
  if (!timeout || Clock::now() - polled.since <= *timeout) return;
  std::vector<Envelope> awaited;
  polled.connection->list_awaited(awaited);
  exchange_.monitor().check_awaited(awaited, round, polled.since);
}

void StreamProgress::look_for_failed_peers() noexcept {
  poll(Clock::now());
  if (state_ != State::Open || in_flight_) return;
  try {
    for (const Polled& polled : polled_) {
      const Failure* const failure = polled.connection->failure(FallibleWork::all_rounds);
      if (failure != nullptr && failure->aborted) throw PeerFailed(*failure);
    }
    throw_if_peer_stopped_before(outcomes_.complete(), true);
  } catch (...) {
    abort(Failure::of_current_exception(rank()));
  }
}

void StreamProgress::stop(const Failure& cause) noexcept {
  if (state_ == State::Binding) state_ = State::Ended;
  if (state_ != State::Open) return;
  state_ = State::Stopping;
  cause_of_stopping_ = cause;
}

void StreamProgress::abort(Failure cause) noexcept {
  if (state_ == State::Binding || has_ended()) return;
  if (ExchangeMeter* const meter = exchange_.meter()) meter->sampler().end(Clock::now());
  // After a timeout or an error, `first_missed` is zero, and every rank that is waiting aborts too. After a
  // peer has stopped between two rounds, only the rounds that it missed are lost.
  cause.first_missed = std::min(cause.first_missed, outcomes_.complete() + 1);
  cause.aborted = true;
  outcomes_.fail(cause);
  state_ = State::Ended;
  exchange_.shut_down(cause);
  if (!is_owned_)
    warn("a bound exchange failed after it was destroyed, and its results are wrong", cause.cause());
  // The streams go on last, so that whoever waits for them finds the failure.
  exchange_.abort_connections();
  for (const Polled& polled : polled_) {
    if (polled.flags != nullptr) polled.flags->abort();
  }
}

}  // namespace twinmem::mpi::detail
