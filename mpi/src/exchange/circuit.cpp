#include "exchange/circuit.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace twinmem::mpi::detail {
namespace {

/// Asking why a line waits would slow down an exchange that is simply on its way.
constexpr std::chrono::milliseconds usual_wait{1};

}  // namespace

Circuit::Circuit(std::shared_ptr<Geometry> geometry, int rank, std::optional<Seconds> timeout)
    : geometry_(std::move(geometry)), rank_(rank), timeout_(timeout) {}

void Circuit::watch(std::shared_ptr<OwnedCommunicator> comm, std::vector<int> far_peers) {
  for (const Stage& stage : stages_) {
    for (const auto& line : stage.lines()) {
      lines_.push_back(line.get());
      if (line->care() != Care::None) watched_.push_back({line.get()});
      care_ = std::max(care_, line->care());
      aborts_communicator_ = aborts_communicator_ || line->aborts_communicator();
    }
  }
  if (far_peers.empty()) return;
  farewells_.emplace(comm, far_peers);
  comm_ = std::move(comm);
  far_peers_ = std::move(far_peers);
}

void Circuit::open() noexcept {
  open_ = true;
  if (farewells_) farewells_->set_in_force(true);
}

void Circuit::throw_if_troubled() const {
  for (const Line* line : lines_) {
    if (const Failure* const trouble = line->trouble()) throw PeerFailed(*trouble);
  }
}

Circuit::Activity Circuit::attend(Clock::time_point now) noexcept {
  if (!open_ || ended_) return {};
  try {
    const Activity activity = serve_lines(now);
    if (closed_ && settled_) {
      closed_->first_missed = outcomes_->complete() + 1;
      outcomes_->set_complete(FallibleWork::all_rounds);
      end(*closed_);
    }
    return ended_ ? Activity{} : activity;
  } catch (const PeerFailed& error) {
    halt(error.failure());
    return {};
  } catch (...) {
    halt(Failure::of_current_exception(rank_));
    return {};
  }
}

Circuit::Activity Circuit::serve_lines(Clock::time_point now) {
  const std::uint64_t queued = queued_;
  if (settled_ && !uncounted_ &&
      std::ranges::all_of(watched_, [&](const Watched& watched) { return watched.progress.over >= queued; }))
    return {};

  for (const Watched& watched : watched_) watched.line->look();
  throw_if_troubled();
  Activity activity;
  settled_ = true;
  for (Watched& watched : watched_) {
    if (const Progress progress = watched.line->serve(); progress != watched.progress) {
      watched = {watched.line, progress, now};
      activity.served |= watched.line->care() == Care::Serve;
    }
  }
  publish_complete_rounds();
  for (const Watched& watched : watched_) {
    const bool waiting = watched.progress.begun > watched.progress.over;
    if (waiting && now - watched.since > usual_wait) question(watched, now);
    settled_ = settled_ && !waiting && watched.progress.over >= queued;
  }
  if (!settled_ || uncounted_) activity.needed = care_;
  return activity;
}

void Circuit::publish_complete_rounds() {
  std::uint64_t complete = FallibleWork::all_rounds;
  for (const Watched& watched : watched_) complete = std::min(complete, watched.progress.over);
  if (watched_.empty() || complete == outcomes_->complete()) return;
  if (aborts_communicator_) {
    // A round also ends when the communicator is aborted, or when a peer that has given up sends wrong data.
    throw_if_troubled();
    if (comm_) static_cast<void>(farewell_is_waiting(comm_->get()));  // takes in what has come
    throw_if_a_far_peer_misses(complete, false);
  }
  outcomes_->set_complete(complete);
}

void Circuit::throw_if_a_far_peer_misses(std::uint64_t round, bool or_gave_up) {
  for (const int rank : far_peers_) {
    const Failure* const failure = farewells_->failure_of(rank, FallibleWork::all_rounds);
    if (failure != nullptr && (failure->misses(round) || (or_gave_up && failure->gave_up)))
      throw PeerFailed(*failure);
  }
}

void Circuit::look_for_failed_peers() noexcept {
  attend(Clock::now());
  if (!open_ || ended_ || !settled_) return;
  try {
    throw_if_troubled();
    for (const Line* line : lines_) {
      const Failure* const failure = line->absence_from(FallibleWork::all_rounds);
      if (failure != nullptr && failure->gave_up) throw PeerFailed(*failure);
    }
    if (comm_) static_cast<void>(farewell_is_waiting(comm_->get()));  // takes in what has come
    throw_if_a_far_peer_misses(outcomes_->complete(), true);
  } catch (...) {
    halt(Failure::of_current_exception(rank_));
  }
}

void Circuit::question(const Watched& watched, Clock::time_point now) {
  const std::uint64_t round = watched.progress.over + 1;
  if (const Failure* const absence = watched.line->absence_from(round)) throw PeerFailed(*absence);
  throw_if_a_far_peer_misses(round, watched.line->aborts_communicator());
  if (!timeout_ || now - watched.since <= *timeout_) return;
  const std::vector<int> missing = watched.line->awaited();
  if (missing.empty()) return;  // they have just come
  throw Error(fmt::format("rank {} did not answer rank {} within {} s; has it started this exchange?",
                          fmt::join(missing, " or rank "), rank_, timeout_->count()));
}

void Circuit::close(const Failure& cause) noexcept {
  if (!closed_) closed_ = cause;
  if (!open_) ended_ = true;
}

void Circuit::end(const Failure& cause) noexcept {
  ended_ = true;
  for (Line* line : lines_) line->tell(cause);
  if (farewells_) farewells_->send(cause);
}

void Circuit::halt(Failure cause) noexcept {
  if (!open_ || ended_) return;
  // After a timeout or an error, `first_missed` is zero, and every rank that is waiting gives up too. After a
  // peer's end, only the rounds that the peer missed are lost.
  cause.first_missed = std::min(cause.first_missed, outcomes_->complete() + 1);
  cause.gave_up = true;
  outcomes_->fail(cause);
  if (comm_) comm_->set_loose_ends(true);
  end(cause);
  if (disowned_)
    warn("a bound exchange failed after it was destroyed, and its results are wrong", cause.cause());
  for (Line* line : lines_) line->let_go();  // last, so that whoever waits for the stream finds the failure
}

bool Circuit::detach() noexcept {
  bool unused = true;
  for (const Stage& stage : stages_) {
    for (const auto& line : stage.lines()) unused = line->detach() && unused;
  }
  return unused;
}

}  // namespace twinmem::mpi::detail
