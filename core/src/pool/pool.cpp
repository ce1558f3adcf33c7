#include "pool/pool.hpp"

#include <algorithm>
#include <exception>
#include <thread>

#include "base/poison.hpp"

namespace twinmem::detail {
namespace {

constexpr std::size_t max_lanes = 64;

}  // namespace

Pool::Pool(Streams& streams, PageMap& pages, Upstream& upstream, const Terms& terms)
    : streams_(streams),
      backend_(streams.backend()),
      upstream_(upstream),
      parent_(terms.parent),
      space_(terms.space),
      device_(terms.device),
      budget_(terms.budget),
      pooled_(terms.pooled),
      keeps_lanes_(pooled_ && backend_.traits().discrete),
      reuses_in_order_(keeps_lanes_ && space_ == Space::Device),
      heap_(pages, address_sanitizer_present() && (space_ == Space::Pageable || space_ == Space::Pinned)) {}

Pool::~Pool() {
  for (const Slab& slab : heap_.slabs()) upstream_.give(space_, slab, device_);
}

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
  if (lanes_.size() == max_lanes) {
    recent_ = nullptr;
    std::erase_if(lanes_, [](const auto& lane) { return lane->free.bytes == 0; });
    if (lanes_.size() == max_lanes) return nullptr;
  }
  return recent_ = lanes_.emplace_back(std::make_unique<Lane>(stream)).get();
}

/// Tells AddressSanitizer that a piece of clean memory is in use.
Piece Pool::revealed(const Piece& piece, const Request& request) const noexcept {
  if (heap_.poisons() && piece) [[unlikely]] {
    __asan_unpoison_memory_region(piece.address, request.exact_bytes);
  }
  return piece;
}

Pool::Taken Pool::take_ready(const Request& request, const StreamRef& stream) {
  Lane* const lane = reuses_in_order_ && stream ? lane_of(stream.id) : nullptr;
  Piece piece = lane == nullptr ? Piece{} : heap_.take(request, lane->free);
  const bool pending = piece.extent != nullptr;
  if (!pending) piece = revealed(heap_.take(request), request);
  if (piece && lane != nullptr) lane->surplus -= static_cast<std::int64_t>(piece.bytes());
  return {{piece.extent, piece.address}, pending};
}

[[gnu::noinline]] Pool::Taken Pool::take_slowly(Request request, StreamRef stream, int device, Lock& lock) {
  if (!within_budget(request)) return {};
  device = space_ == Space::Device ? device_ : device;
  if (!pooled_) return {take_unpooled(request, device, lock)};
  Taken taken;
  const auto served = [&] {
    taken = take_ready(request, stream);
    return static_cast<bool>(taken.piece);
  };

  collect(Patience::Poll, lock);
  if (served()) return taken;
  if (worth_waiting(request)) {
    collect(Patience::WaitForSurplus, lock);
    if (served()) return taken;
  }
  // Growing by a sixteenth bounds what is reserved but unused.
  const std::size_t wanted = std::max(reserved_ / 16, parking_room(request));
  shed(request, slab_bytes_for(request, wanted), lock);
  if (served() || (grow(slab_bytes_for(request, wanted), device, lock) && served())) return taken;

  // The room that is missing may be in a slab that another thread is taking or returning, or in a block that
  // it has released meanwhile.
  constexpr int most_rounds = 100;
  for (int round = 0; round < most_rounds; ++round) {
    const Ticket released = tickets_;
    collect(Patience::WaitForAll, lock);
    if (served()) break;
    while (upstream_calls_ != 0) {
      const Unlocked unlocked(lock);
      std::this_thread::yield();
    }
    if (served()) break;
    give_upstream(heap_.remove_idle(), lock);
    const bool grew = grow(request.extent_bytes(), device, lock);
    if (served()) break;
    taken = {revealed(heap_.take_from_any_band(request), request)};
    if (taken.piece || (!grew && upstream_calls_ == 0 && tickets_ == released)) break;
  }
  return taken;
}

[[gnu::noinline]] void Pool::mark_release(Lane& lane, NativeStream stream, Ticket ticket) {
  if (lane.checkpoints.empty() || lane.last_checkpoint_shared) {
    lane.checkpoints.push_back({streams_.mark({.native = stream}), ticket});
    lane.last_checkpoint_shared = false;
  } else {
    backend_.record(lane.checkpoints.back().marker->native, stream);
    lane.checkpoints.back().ticket = ticket;
  }
}

void Pool::give_ordered(const Piece& piece, const StreamRef& stream, Lane& lane) {
  const Ticket ticket = ++tickets_;
  if (stream.owned != nullptr) {
    lane.owned = stream.owned;
  } else {
    mark_release(lane, stream.native, ticket);
  }
  lane.issued = ticket;
  lane.surplus += static_cast<std::int64_t>(piece.bytes());
  heap_.give(piece, lane.free, ticket);
}

void Pool::give(const Piece& piece, const StreamRef& stream) noexcept {
  if (!keeps_lanes_) return give_idle(piece);
  try {
    if (Lane* const lane = stream ? lane_of(stream.id) : nullptr) {
      give_ordered(piece, stream, *lane);
      return;
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): parking is right in every case
  }
  try {
    parked_.issued = ++tickets_;
    heap_.give(piece, parked_.free, parked_.issued);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the slot stays out of use, which is safe
  }
}

void Pool::note_passed(Lane& lane, Ticket passed) noexcept {
  if (passed <= lane.passed) return;
  lane.passed = passed;
  while (!lane.checkpoints.empty() && lane.checkpoints.front().ticket <= passed) lane.checkpoints.pop_front();
  lane.last_checkpoint_shared = true;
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
  if (lane.owned != nullptr && !covered && !backend_.capturing(lane.owned->ref().native)) {
    if (backend_.idle(lane.owned->ref().native)) {
      note_passed(lane, lane.issued);
    } else {
      lane.checkpoints.push_back({streams_.mark(lane.owned->ref()), lane.issued});
    }
  }
  lane.last_checkpoint_shared = true;
  return !lane.checkpoints.empty();
}

void Pool::collect(Patience patience, Lock& lock) {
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
  const Ticket parked = patience != Patience::Poll && parked_.free.bytes != 0 ? parked_.issued : 0;

  if (parked != 0 || !lanes.empty()) {
    const Unlocked unlocked(lock);
    if (parked != 0) streams_.wait_all();
    for (Progress& progress : lanes) {
      if (progress.wait) backend_.wait_event(progress.checkpoints.back().marker->native);
      for (const Checkpoint& checkpoint : progress.checkpoints) {
        if (!progress.wait && !backend_.done(checkpoint.marker->native)) break;
        progress.passed = checkpoint.ticket;
      }
    }
  }

  note_passed(parked_, parked);
  for (const Progress& progress : lanes) {
    if (Lane* const lane = find_lane(progress.stream)) note_passed(*lane, progress.passed);
  }
}

/// Waiting stalls the caller, and growing holds memory for good. A time loop should settle on a fixed
/// footprint, so wait once there is room for two such requests among what nobody else is going to reuse.
bool Pool::worth_waiting(const Request& request) const {
  std::size_t surplus = parked_.free.bytes;
  for (const auto& lane : lanes_) surplus += has_surplus(*lane) ? lane->free.bytes : 0;
  const std::size_t needed = request.extent_bytes();
  return surplus >= std::max({needed, std::min(2 * needed, 64 * mib), parking_room(request) / 2});
}

/// The slab to add when parked memory would serve the request. Taking it all at once keeps later steps of a
/// time loop away from the driver.
std::size_t Pool::parking_room(const Request& request) const {
  if (!favours_parking_ || parked_.free.bytes < request.extent_bytes()) return 0;
  return std::min({64 * request.extent_bytes(), 128 * mib, budget_ / 16});
}

void Pool::trim(Lock& lock) {
  return_unpooled(lock);
  collect(Patience::WaitForAll, lock);
  give_upstream(heap_.remove_idle(), lock);
  retention_.reset();
}

void Pool::add_usage(PoolUsage& usage) const {
  usage.reserved_bytes += reserved_;
  usage.blocks += unpooled_pieces_;
  heap_.add_usage(usage);
  const auto add_waiting = [&](const Lane& lane) {
    for (std::size_t size_class = 0; size_class < size_classes; ++size_class) {
      usage.free_blocks += lane.free.small[size_class].size();
      usage.free_bytes += lane.free.small[size_class].size() * class_bytes(size_class);
    }
  };
  add_waiting(parked_);
  for (const auto& lane : lanes_) add_waiting(*lane);
}

bool Pool::charge(std::size_t bytes) noexcept {
  if (bytes > room()) return false;
  charged_ += bytes;
  return true;
}

}  // namespace twinmem::detail
