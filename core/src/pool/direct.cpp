// A pool that is switched off: each piece is an allocation of its exact size, so that tools see its bounds.
#include "pool/pool.hpp"

namespace twinmem::detail {

struct Pool::Direct : Extent {
  Slab slab;
  int device;
};

Piece Pool::take_direct(const Request& request, int device, Lock& lock) {
  return_direct(lock);
  auto extent = std::make_unique<Direct>();
  extent->slab = fetch(request.exact_bytes, std::max(request.alignment, granule_bytes), device, lock);
  if (extent->slab.memory == nullptr) return {};
  extent->device = device;
  extent->base = aligned_up(extent->slab.memory, request.alignment);
  ++direct_pieces_;
  Extent* const taken = extent.release();
  return {taken, taken->base};
}

void Pool::return_direct(Lock& lock) {
  Extent* const first = std::exchange(given_direct_, nullptr);
  if (first == nullptr) return;
  const Counted call(upstream_calls_);
  std::size_t bytes = 0;
  std::size_t pieces = 0;
  try {
    const Unlocked unlocked(lock);
    streams_.wait_all();
    for (Extent* next = first; next != nullptr; ++pieces) {
      // NOLINTNEXTLINE(*-static-cast-downcast)
      const std::unique_ptr<Direct> extent(static_cast<Direct*>(std::exchange(next, next->next)));
      upstream_.give(space_, extent->slab, extent->device);
      bytes += extent->slab.bytes - extent->slab.padding;
    }
  } catch (...) {
    for (Extent* next = first; next != nullptr;) push_front(given_direct_, *std::exchange(next, next->next));
    throw;
  }
  direct_pieces_ -= pieces;
  unreserve(bytes);
}

}  // namespace twinmem::detail
