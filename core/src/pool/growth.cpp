// A pool's slabs: taking them from upstream, and giving them back.
#include <algorithm>
#include <bit>

#include "pool/pool.hpp"

namespace twinmem::detail {

std::size_t Pool::slab_bytes_for(const Request& request, std::size_t wanted) const {
  const std::size_t band = band_of(request.extent_pages());
  // The driver rounds to 2 MiB anyway. A small budget gets small slabs, so that a few blocks cannot strand
  // most of it.
  const std::size_t granule = std::clamp(std::bit_floor(budget_ / 32), page_bytes, 2 * mib);
  const std::size_t shared = band == whole_slabs ? 0 : std::min(wanted, band_slab_bytes[band]);
  const std::size_t bytes = round_up(std::max(request.extent_bytes(), shared), granule);
  return std::max(request.extent_bytes(), std::min(bytes, room() / page_bytes * page_bytes));
}

std::size_t Pool::waiting_bytes() const {
  std::size_t bytes = parked_bytes();
  for (const auto& lane : lanes_) bytes += lane->free.bytes;
  return bytes;
}

/// Gives back what the pool would hold beyond its limit, once it has added a slab of that size.
void Pool::shed(const Request& request, std::size_t slab_bytes, Lock& lock) {
  const Retention::Limits limits = retention_.before_growth(used_bytes(), request.extent_pages(), slab_bytes);
  const auto beyond = [&](std::size_t limit) {
    return reserved_ + slab_bytes - std::min(reserved_ + slab_bytes, limit + spare_bytes_);
  };
  // Freeing a slab waits for the device anyway.
  if (beyond(limits.all) != 0 && waiting_bytes() > (limits.slack / 4) + spare_bytes_) {
    collect_all(lock);
    if (heap_.can_serve(request)) return;
  }
  if (beyond(limits.stale) == 0) return;
  const std::vector<Slab> slabs = heap_.remove_idle(beyond(limits.all), beyond(limits.stale));
  give_upstream(slabs, lock);
  for (const Slab& slab : slabs) retention_.note_returned(slab.bytes - slab.padding);
}

void Pool::keep_little_spare(Lock& lock) {
  const std::size_t little = std::max(256 * mib, used_bytes() / 8);
  if (heap_.clean_bytes() <= little) return;
  if (const std::size_t idle = heap_.idle_bytes(); idle > little)
    give_upstream(heap_.remove_idle(idle - little), lock);
}

void Pool::unreserve(std::size_t bytes) noexcept {
  reserved_ -= bytes;
  if (parent_ != nullptr) parent_->refund(bytes);
}

Slab Pool::fetch(std::size_t bytes, std::size_t alignment, int device, Lock& lock) {
  Slab slab = {nullptr, bytes};
  if (bytes > room()) return slab;
  const Counted call(upstream_calls());
  reserved_ += bytes;  // claimed before the lock goes, so that threads cannot overrun the budget together
  if (parent_ != nullptr) parent_->charged_ += bytes;
  try {
    const Unlocked unlocked(lock);
    if (space_ != Space::Pageable) streams_.note_used(device);
    slab = upstream_.take(space_, bytes, alignment, device);
  } catch (...) {
    unreserve(bytes);
    throw;
  }
  if (slab.memory == nullptr) unreserve(bytes);
  upstream_allocations_ += slab.memory != nullptr ? 1 : 0;
  return slab;
}

bool Pool::grow(std::size_t bytes, int device, Lock& lock) {
  const Slab slab = fetch(bytes, page_bytes, device, lock);
  if (slab.memory == nullptr) return false;
  try {
    heap_.add(slab);
  } catch (...) {
    {
      const Unlocked unlocked(lock);
      upstream_.give(space_, slab, device);
    }
    unreserve(bytes);
    throw;
  }
  if (space_ != Space::Device) device_ = device;
  return true;
}

/// It needs no host memory, so trimming works when that has run out.
void Pool::give_all_idle_upstream(Lock& lock) {
  for (Slab slab = heap_.remove_one_idle(); slab.memory != nullptr; slab = heap_.remove_one_idle())
    give_upstream({&slab, 1}, lock);
}

void Pool::give_upstream(std::span<const Slab> slabs, Lock& lock) {
  if (slabs.empty()) return;
  const Counted call(upstream_calls());
  const int device = device_;
  {
    const Unlocked unlocked(lock);
    for (const Slab& slab : slabs) upstream_.give(space_, slab, device);
  }
  for (const Slab& slab : slabs) {
    unreserve(slab.bytes - slab.padding);
    largest_returned_ = std::max(largest_returned_, slab.bytes - slab.padding);
  }
}

}  // namespace twinmem::detail
