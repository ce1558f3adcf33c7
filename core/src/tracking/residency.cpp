#include "tracking/residency.hpp"

namespace twinmem::detail {

Residency::Residency(Streams& streams, Reclaimer& reclaimer, Blocks& blocks, MemberTable& members,
                     MirrorCopier& mirror_copier)
    : streams_(streams), blocks_(blocks), members_(members), mirror_copier_(mirror_copier) {
  reclaimer.set_eviction([this](int device) { return evict_oldest(device); });
}

[[gnu::noinline]] void Residency::ensure_mirror(LockedBlock& locked) {
  if (locked.block.device != nullptr) return locked.mark_recently_used();
  const bool evictable = locked.block.placement.mirror == Mirror::Evictable;
  if (evictable) locked.ensure_tracked(streams_, locked.whole());
  blocks_.allocator().attach_mirror(locked.block);
  members_.mark_stale({locked.block, locked.whole()});
  try {
    if (evictable) locked.state()->eviction_entry.emplace(eviction_order_, locked.block);
    locked.mark_recently_used();
  } catch (...) {
    blocks_.allocator().detach_mirror(locked.block, {});
    throw;
  }
}

void Residency::evict(LockedBlock& locked) {
  // Write-backs have a stream of their own, so that they overlap with uploads.
  const StreamRef& stream = streams_.internal(InternalStream::WriteBack, locked.block.placement.device_id);
  mirror_copier_.copy_stale(locked, Side::Host, locked.whole(), stream);
  locked.hazards()->order(locked.use(Side::Device, locked.whole(), true), stream);
  locked.state()->validity.mark_written(Side::Host, locked.whole());
  locked.state()->eviction_entry.reset();
  blocks_.allocator().detach_mirror(locked.block, stream);
}

bool Residency::evict_oldest(int device) {
  // The critical section must begin before the record is locked, or a fork would miss that lock.
  const CriticalSection section;
  const BlockView oldest = eviction_order_.lock_oldest(device);
  if (!oldest) return false;
  LockedBlock locked(oldest, std::adopt_lock);
  evict(locked);
  ++evictions_;
  return true;
}

std::vector<std::unique_ptr<ResidencyPin>> Residency::pin_all(std::span<const Operand> operands) const {
  std::vector<std::unique_ptr<ResidencyPin>> pins;
  const Record* pinned_whole = nullptr;
  for (const Operand& operand : operands) {
    if (!operand.block || operand.block.record == pinned_whole) continue;
    pins.push_back(pin(operand.block, operand.range));
    pinned_whole = blocks_.queries().flags_of(operand.block).owned ? nullptr : operand.block.record;
  }
  return pins;
}

std::unique_ptr<ResidencyPin> Residency::pin_with_mirror(BlockView& block) {
  std::unique_ptr<ResidencyPin> pinned = pin(block);
  if (block.placement.mirror == Mirror::Eager || !streams_.backend().traits().discrete) return pinned;
  LockedBlock locked(block);
  const bool evicted = locked.block.device == nullptr && block.placement.mirror == Mirror::Evictable;
  ensure_mirror(locked);
  if (evicted) mirror_copier_.copy_stale(locked, Side::Device, locked.whole(), {});
  block = locked.block;
  return pinned;
}

}  // namespace twinmem::detail
