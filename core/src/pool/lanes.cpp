// Memory that was released on a stream, and waits in that stream's lane until the host has seen the stream
// pass it.
#include <exception>
#include <new>

#include "pool/pool.hpp"

namespace twinmem::detail {

Pool::Lane* Pool::find_lane(StreamId stream) noexcept {
  if (recent_ != nullptr && recent_->id == stream) [[likely]] {
    return recent_;
  }
  for (const auto& lane : lanes_) {
    if (lane->id == stream) return recent_ = lane.get();
  }
  return nullptr;
}

/// Null if too many streams hold memory. Nobody says when a foreign stream ends, so empty lanes make way.
Pool::Lane* Pool::lane_of(StreamId stream) {
  if (Lane* const lane = find_lane(stream)) [[likely]] {
    return lane;
  }
  return add_lane(stream);
}

[[gnu::noinline]] Pool::Lane* Pool::add_lane(StreamId stream) {
  constexpr std::size_t max_lanes = 64;
  if (lanes_.size() == max_lanes) {
    recent_ = nullptr;
    std::erase_if(lanes_, [](const auto& lane) { return lane->free.bytes == 0; });
    if (lanes_.size() == max_lanes) return nullptr;
  }
  return recent_ = lanes_.emplace_back(std::make_unique<Lane>(stream)).get();
}

void Pool::give_ordered(const Piece& piece, const StreamRef& stream, Lane& lane) {
  const Ticket ticket = ++tickets_;
  lane.latest.record_lazily(streams_, stream);
  lane.issued = ticket;
  lane.surplus += static_cast<std::int64_t>(piece.bytes() - (piece.extent->unwanted_pages * page_bytes));
  heap_.give(piece, lane.free, ticket);
}

void Pool::note_passed(Lane& lane, Ticket passed) noexcept {
  if (passed <= lane.passed) return;
  lane.passed = passed;
  while (!lane.checkpoints.empty() && lane.checkpoints.front().ticket <= passed) lane.checkpoints.pop_front();
  heap_.make_clean(lane.free, passed);
}

void Pool::retire(StreamId stream) noexcept {
  Lane* const lane = find_lane(stream);
  if (lane == nullptr) return;
  note_passed(*lane, lane->issued);
  recent_ = nullptr;
  std::erase_if(lanes_, [lane](const auto& other) { return other.get() == lane; });
}

/// Makes sure that a checkpoint lies behind the lane's last release. False if there is nothing to wait for.
bool Pool::cover(Lane& lane) {
  if (lane.free.bytes == 0) return false;
  const bool covered = !lane.checkpoints.empty() && lane.checkpoints.back().ticket == lane.issued;
  if (!covered && lane.latest.try_ensure_event())
    lane.checkpoints.push_back({std::exchange(lane.latest, {}), lane.issued});
  return !lane.checkpoints.empty();
}

void Pool::mark_lanes() {
  drain_caches_();
  for (const auto& lane : lanes_) cover(*lane);
}

void Pool::park_captured_lanes() {
  drain_caches_();
  for (const auto& lane : lanes_) {
    if (lane->latest.is_blocked_by_capture()) park_all(lane->free);
  }
}

/// For when host memory has run out, since `collect_lanes` needs some.
void Pool::park_lanes() noexcept {
  for (const auto& lane : lanes_) park_all(lane->free);
}

void Pool::collect_lanes(Patience patience, Lock& lock) {
  struct Progress {
    StreamId stream;
    bool wait;
    std::deque<Checkpoint> checkpoints;
    Ticket passed = 0;
  };
  std::vector<Progress> lanes;
  for (const auto& lane : lanes_) {
    const bool wait =
        patience == Patience::WaitForAll || (patience == Patience::WaitForSurplus && has_surplus(*lane));
    if (cover(*lane)) lanes.push_back({lane->id, wait, lane->checkpoints});
  }

  if (!lanes.empty()) {
    const Unlocked unlocked(lock);
    for (Progress& progress : lanes) {
      if (progress.wait) progress.checkpoints.back().point.wait();
      for (Checkpoint& checkpoint : progress.checkpoints) {
        if (!progress.wait && !checkpoint.point.poll()) break;
        progress.passed = checkpoint.ticket;
      }
    }
  }

  for (const Progress& progress : lanes) {
    if (Lane* const lane = find_lane(progress.stream)) note_passed(*lane, progress.passed);
  }
}

/// Bytes in lanes whose streams are not going to reuse them.
std::size_t Pool::surplus_in_lanes() const {
  std::size_t bytes = 0;
  for (const auto& lane : lanes_) bytes += has_surplus(*lane) ? lane->free.bytes : 0;
  return bytes;
}

}  // namespace twinmem::detail
