// A pool that is switched off: each piece is an allocation of its exact size, so that tools see its bounds.
#include "pool/pool.hpp"

namespace twinmem::detail {

struct Pool::Unpooled : Extent {
  Slab slab;
  int device;
};

Piece Pool::take_unpooled(const Request& request, int device, Lock& lock) {
  return_unpooled(lock);
  auto extent = std::make_unique<Unpooled>();
  extent->slab = fetch(request.exact_bytes, std::max(request.alignment, granule_bytes), device, lock);
  if (extent->slab.memory == nullptr) return {};
  extent->device = device;
  extent->base = aligned_up(extent->slab.memory, request.alignment);
  ++unpooled_pieces_;
  Extent* const taken = extent.release();
  return {taken, taken->base};
}

void Pool::return_unpooled(Lock& lock) {
  Extent* const first = std::exchange(given_unpooled_, nullptr);
  if (first == nullptr) return;
  const Counted call(upstream_calls());
  std::size_t bytes = 0;
  std::size_t pieces = 0;
  try {
    const Unlocked unlocked(lock);
    streams_.wait_all();
    for (Extent* next = first; next != nullptr; ++pieces) {
      // NOLINTNEXTLINE(*-static-cast-downcast)
      const std::unique_ptr<Unpooled> extent(static_cast<Unpooled*>(std::exchange(next, next->next)));
      upstream_.give(space_, extent->slab, extent->device);
      bytes += extent->slab.bytes - extent->slab.padding;
    }
  } catch (...) {
    for (Extent* next = first; next != nullptr;)
      push_front(given_unpooled_, *std::exchange(next, next->next));
    throw;
  }
  unpooled_pieces_ -= pieces;
  unreserve(bytes);
}

}  // namespace twinmem::detail
