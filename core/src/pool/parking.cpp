// Memory that was released with no stream, so that any stream may still be using it.
//
// It is parked until the pool needs it. The pool then records a fence, which lies behind all work so far, and
// the memory is fenced. A stream that asks is made to wait for the fence on the device, and can have that
// memory at once. Anyone else needs the host to have seen the fence pass, so the pool keeps two batches:
// while the host waits for the older one, the device still has the newer one's work to do. Where the driver
// has no fences, the host waits for the device.
#include <algorithm>
#include <new>

#include "pool/pool.hpp"

namespace twinmem::detail {

void Pool::park(const Piece& piece) noexcept {
  try {
    heap_.give(piece, parked_, ++tickets_);
    ++parked_releases_;
  } catch (const std::bad_alloc&) {
    heap_.defer(piece, tickets_);
  }
}

void Pool::park_all(FreeSet& set) noexcept {
  while (const Piece piece = Heap::take_any(set)) park(piece);
}

/// Waits for the whole device, if anything is parked or fenced.
void Pool::clear_parked(Lock& lock) {
  if (parked_bytes() == 0 && !heap_.any_deferred()) return;
  const Ticket released = tickets_;
  {
    const Unlocked unlocked(lock);
    streams_.wait_all();
  }
  heap_.make_clean(fenced_, released);
  heap_.make_clean(parked_, released);
  heap_.clean_deferred(released);
}

/// The new fence replaces any older one. False if the driver has none.
bool Pool::fence_parked() {
  fence_at_ = no_budget;
  std::optional<Fence> fence = streams_.mark_all();
  if (!fence) return false;
  fence_ = std::move(*fence);
  fence_ticket_ = ++tickets_;
  heap_.move(parked_, fenced_);
  return true;
}

void Pool::collect_fenced(bool wait, Lock& lock) {
  if (fenced_.bytes == 0) return;
  const Fence fence = fence_;
  const Ticket ticket = fence_ticket_;
  {
    const Unlocked unlocked(lock);
    for (const Marker& marker : fence) {
      if (wait) backend_.wait_event(marker->native);
      if (!wait && !backend_.done(marker->native)) return;
    }
  }
  heap_.make_clean(fenced_, ticket);
}

/// False if the host must wait instead.
bool Pool::order_after_fence(const StreamRef& stream) {
  Lane* const lane = lane_of(stream.id);
  if (lane == nullptr) return false;
  for (const Marker& marker : fence_) backend_.order_after(marker->native, stream.native);
  lane->follows = fence_ticket_;
  return true;
}

/// A fence or a wait costs microseconds, so once releases with no stream have become a habit, the pool adds
/// enough memory for one to serve many. It adds all of it at once, which keeps later steps of a time loop
/// away from the driver.
bool Pool::add_spare(const Request& request, int device, Lock& lock) {
  constexpr std::size_t habit = 3;
  if (space_ == Space::Pinned || (parked_releases_ < habit && !favours_parking_)) return false;
  const std::size_t wanted =
      std::min(budget_ / 16, favours_parking_ ? std::min(64 * request.bytes(), 128 * mib)
                                              : std::min(32 * request.bytes(), 32 * mib));
  if (2 * wanted < 3 * std::max({spare_bytes_, free_bytes(), request.bytes()}))
    return false;  // too little to gain
  spare_bytes_ = wanted;
  while (free_bytes() < wanted && grow(slab_bytes_for(request, wanted - free_bytes()), device, lock)) {
  }
  return true;
}

/// An empty piece if parked memory cannot serve the request, or the pool had better grow.
Pool::Taken Pool::take_parked(const Request& request, const StreamRef& stream, int device, Lock& lock) {
  // Ranges in shared slabs may merge with clean neighbours, so there only the total tells.
  const std::size_t pages = request.extent_pages();
  const bool could_serve = band_of(pages) == whole_slabs
                               ? parked_.fit(pages) != nullptr || fenced_.fit(pages) != nullptr
                               : parked_bytes() >= request.bytes();
  if (!could_serve) return {};
  const bool in_order = reuses_in_order_ && stream && !backend_.capturing(stream.native);
  if (add_spare(request, device, lock)) {
    if (!in_order) fence_at_ = spare_bytes_ / 2;  // so that the two batches are alike
    if (const Taken taken = take_ready(request, stream)) return taken;
  }
  if (in_order && fence_parked() && order_after_fence(stream)) {
    if (const Taken taken = take_ready(request, stream)) return taken;
    collect_fenced(false, lock);  // clean neighbours may make up the size
    if (const Taken taken = take_ready(request, stream)) return taken;
  }
  return take_when_fence_passes(request, stream, lock);
}

/// The host looks at the older batch's fence, and waits for it only if that is worth while.
Pool::Taken Pool::take_when_fence_passes(const Request& request, const StreamRef& stream, Lock& lock) {
  const std::size_t total = parked_bytes();
  const bool waits = total >= worth_a_wait(request);
  // If the older batch is much the smaller, the device runs dry while the host uses it up. So wait for both,
  // once.
  const bool uneven = 4 * fenced_.bytes < total;
  collect_fenced(waits, lock);
  const bool fenced = parked_.bytes == 0 || fence_parked();
  if (!waits || !uneven) {
    if (const Taken taken = take_ready(request, stream); taken || !waits) return taken;
  }
  fenced ? collect_fenced(true, lock) : clear_parked(lock);
  if (fenced) fence_at_ = total / 2;
  return take_ready(request, stream);
}

}  // namespace twinmem::detail
