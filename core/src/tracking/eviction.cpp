// Mirrors that come and go: lazy ones, and evictable ones.
#include "tracking/held.hpp"

namespace twinmem::detail {

[[gnu::noinline]] void Mirrors::attach(Held& held) {
  if (held.block.device != nullptr) {
    held.note_use();
    return;
  }
  const bool evictable = held.block.placement.mirror == Mirror::Evictable;
  if (evictable) track(held);
  blocks_.attach_mirror(held.block);
  try {
    if (evictable) held.tracker()->eviction_entry.emplace(eviction_order_, held.block);
  } catch (...) {
    blocks_.detach_mirror(held.block, {});
    throw;
  }
}

/// Write-backs have a stream of their own, so that they cross the link while uploads go the other way.
void Mirrors::evict(Held& held) {
  const StreamRef& stream = streams_.service(Service::WriteBack, held.block.placement.device_id);
  refresh(held, Side::Host, held.whole(), stream);
  held.hazards()->order(held.use(Side::Device, held.whole(), true), stream);
  held.tracker()->validity.written(Side::Host, held.whole());
  held.tracker()->eviction_entry.reset();
  blocks_.detach_mirror(held.block, stream);
}

bool Mirrors::evict_one(int device) {
  const CriticalSection section;  // from before the lock, or a fork would miss it
  const BlockView oldest = eviction_order_.lock_oldest(device);
  if (!oldest) return false;
  Held held(oldest, std::adopt_lock);
  evict(held);
  ++evictions_;
  return true;
}

}  // namespace twinmem::detail
