#include "exchange/circuit.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace twinmem::mpi::detail {
namespace {

/// How long a destroyed exchange still waits for a peer, which may be only a little late.
constexpr Circuit::Seconds grace{2};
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

void Circuit::check() const {
  try {
    throw_if_troubled();
  } catch (const PeerFailed&) {
    throw_if_halted();  // its own halt troubles its lines too, and has the first cause
    throw;
  }
  throw_if_halted();
}

void Circuit::throw_if_halted() const {
  if (halted_) throw PeerFailed(failure_);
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
      for (const Watched& watched : watched_) closed_->first_missed = watched.progress.over + 1;
      end(*closed_);
    }
    return ended_ ? Activity{} : activity;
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
    const bool waiting = watched.progress.begun > watched.progress.over;
    if (waiting && now - watched.since > usual_wait) question(watched, now);
    settled_ = settled_ && !waiting && watched.progress.over >= queued;
  }
  if (!settled_ || uncounted_) activity.needed = care_;
  return activity;
}

void Circuit::throw_if_a_far_peer_misses(std::uint64_t round) {
  for (const int rank : far_peers_) {
    if (const Failure* const absence = farewells_->failure_of(rank, round)) throw PeerFailed(*absence);
  }
}

void Circuit::take_stock(const std::optional<Failure>& device_fault) noexcept {
  attend(Clock::now());
  if (!open_ || ended_) return;
  if (device_fault && !settled()) return halt(*device_fault);
  try {
    if (comm_) static_cast<void>(farewell_is_waiting(comm_->get()));  // takes in what has come
    throw_if_a_far_peer_misses(queued_);
  } catch (...) {
    halt(Failure::of_current_exception(rank_));
  }
}

void Circuit::question(const Watched& watched, Clock::time_point now) {
  const std::uint64_t round = watched.progress.over + 1;
  if (const Failure* const absence = watched.line->absence_from(round)) throw PeerFailed(*absence);
  throw_if_a_far_peer_misses(round);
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

void Circuit::hurry() noexcept {
  hurried_ = true;
  timeout_ = std::min(timeout_.value_or(grace), grace);
}

void Circuit::end(const Failure& cause) noexcept {
  ended_ = true;
  for (Line* line : lines_) line->tell(cause);
  if (farewells_) farewells_->send(cause);
}

void Circuit::halt(Failure cause) noexcept {
  if (!open_ || ended_) return;
  cause.first_missed = 0;
  failure_ = cause;
  halted_ = true;
  if (comm_) comm_->set_loose_ends(true);
  end(cause);
  if (hurried_)
    warn("a bound exchange was ended before it was over, and its results are wrong", cause.cause());
  for (Line* line : lines_) line->let_go();  // last, so that whoever waits for the stream has been warned
}

bool Circuit::detach() noexcept {
  bool unused = true;
  for (const Stage& stage : stages_) {
    for (const auto& line : stage.lines()) unused = line->detach() && unused;
  }
  return unused;
}

}  // namespace twinmem::mpi::detail
