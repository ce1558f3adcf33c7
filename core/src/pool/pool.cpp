#include "pool/pool.hpp"

#include <algorithm>
#include <exception>
#include <thread>

#include "base/poison.hpp"

namespace twinmem::detail {

Pool::Pool(Streams& streams, PageMap& pages, Upstream& upstream, const Terms& terms)
    : streams_(streams),
      backend_(streams.backend()),
      upstream_(upstream),
      parent_(terms.parent),
      drain_caches_(terms.drain_caches),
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

bool& Pool::grows_before_waiting() noexcept {
  thread_local bool grows = false;
  return grows;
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
  if (piece && lane != nullptr) lane->surplus -= static_cast<std::int64_t>(request.bytes());
  return {{piece.extent, piece.address}, pending};
}

[[gnu::noinline]] Pool::Taken Pool::take_slowly(Request request, StreamRef stream, int device, Lock& lock) {
  if (!within_budget(request)) return {};
  device = space_ == Space::Device ? device_ : device;
  if (!pooled_) return {take_unpooled(request, device, lock)};

  drain_caches_();
  if (const Taken taken = take_ready(request, stream)) return taken;
  collect_lanes(Patience::Poll, lock);
  if (const Taken taken = take_ready(request, stream)) return taken;
  if (grows_before_waiting() && grow(slab_bytes_for(request, 0), device, lock)) {
    if (const Taken taken = take_ready(request, stream)) return taken;
  }
  if (const Taken recycled = take_parked(request, stream, device, lock)) return recycled;
  if (surplus_in_lanes() >= worth_a_wait(request)) {
    collect_lanes(Patience::WaitForSurplus, lock);
    if (const Taken taken = take_ready(request, stream)) return taken;
  }
  // Growing by a sixteenth bounds what is reserved but unused.
  const std::size_t wanted = used_bytes() / 16;
  shed(request, slab_bytes_for(request, wanted), lock);
  if (const Taken taken = take_ready(request, stream)) return taken;
  grow(slab_bytes_for(request, wanted), device, lock);

  return take_scarce(request, stream, device, lock);
}

/// The room that is missing may be in a slab that another thread is taking or returning, or in a block that
/// it has released meanwhile.
Pool::Taken Pool::take_scarce(const Request& request, const StreamRef& stream, int device, Lock& lock) {
  constexpr int most_rounds = 100;
  for (int round = 0; round < most_rounds; ++round) {
    if (const Taken taken = take_ready(request, stream)) return taken;
    const Ticket released = tickets_;
    collect_all(lock);
    if (const Taken taken = take_ready(request, stream)) return taken;
    await_upstream_calls(lock);
    if (const Taken taken = take_ready(request, stream)) return taken;
    give_all_idle_upstream(lock);
    const bool grew = grow(request.extent_bytes(), device, lock);
    if (const Taken taken = take_ready(request, stream)) return taken;
    if (const Piece lent = heap_.take_from_any_band(request)) return {revealed(lent, request)};
    drain_caches_();
    if (heap_.reclaim_unwanted_ends(parked_, tickets_ + 1)) ++tickets_;
    if (!grew && upstream_calls() == 0 && tickets_ == released) break;
  }
  return {};
}

void Pool::await_upstream_calls(Lock& lock) {
  while (upstream_calls() != 0 && !Upstream::is_asking()) {  // or it would wait for itself
    const Unlocked unlocked(lock);
    std::this_thread::yield();
  }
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
  park(piece);
}

void Pool::collect_all(Lock& lock) {
  drain_caches_();
  clear_parked(lock);
  try {
    collect_lanes(Patience::WaitForAll, lock);
  } catch (const std::bad_alloc&) {
    park_lanes();
    clear_parked(lock);
  }
}

void Pool::collect_for(const Request& request, Lock& lock) {
  drain_caches_();
  collect_lanes(Patience::Poll, lock);
  if (!heap_.can_serve(request) && request.bytes() >= mib && waiting_bytes() >= request.bytes())
    collect_all(lock);
}

void Pool::trim(Lock& lock) {
  return_unpooled(lock);
  collect_all(lock);
  give_all_idle_upstream(lock);
  retention_.reset();
  parked_releases_ = spare_bytes_ = largest_returned_ = 0;
}

void Pool::add_usage(Usage& usage) const {
  usage.counts.reserved_bytes += reserved_;
  usage.counts.blocks += unpooled_pieces_;
  std::vector<const FreeSet*> waiting = {&parked_};
  for (const auto& lane : lanes_) waiting.push_back(&lane->free);
  heap_.add_usage(waiting, usage);
}

bool Pool::charge(std::size_t bytes) noexcept {
  if (bytes > room()) return false;
  charged_ += bytes;
  return true;
}

}  // namespace twinmem::detail
