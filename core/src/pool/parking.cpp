// Memory that was released with no stream, so that any stream may still be using it.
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

/// Waits for the whole device, if anything is parked.
void Pool::clear_parked(Lock& lock) {
  if (parked_bytes() == 0 && !heap_.any_deferred()) return;
  const Ticket released = tickets_;
  {
    const Unlocked unlocked(lock);
    streams_.wait_all();
  }
  heap_.make_clean(parked_, released);
  heap_.clean_deferred(released);
}

/// A wait costs microseconds, so once releases with no stream have become a habit, the pool adds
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
  const bool could_serve =
      band_of(pages) == whole_slabs ? parked_.fit(pages) != nullptr : parked_bytes() >= request.bytes();
  if (!could_serve) return {};
  if (add_spare(request, device, lock)) {
    if (const Taken taken = take_ready(request, stream)) return taken;
  }
  if (parked_bytes() < worth_a_wait(request)) return {};
  clear_parked(lock);
  return take_ready(request, stream);
}

}  // namespace twinmem::detail
