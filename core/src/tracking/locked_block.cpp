#include "tracking/locked_block.hpp"

#include <vector>

#include "base/box_operations.hpp"

namespace twinmem::detail {

TrackingState& LockedBlock::ensure_state() const {
  if (state() == nullptr) {
    auto fresh = std::make_unique<TrackingState>(block.bytes);
    if (!record().uploaded) fresh->validity.mark_new(Side::Host, whole());
    record().state = std::move(fresh);
  }
  return *state();
}

[[gnu::noinline]] Hazards& LockedBlock::start_tracking(Streams& streams, const Range& range) const {
  TrackingState& tracking = ensure_state();
  tracking.pending_changes.apply();
  if (!tracking.hazards) {
    tracking.hazards.emplace(streams, block.placement.mirror == Mirror::Evictable);
    // Untracked work records no events, so only the stream on which it may still be running is known.
    tracking.hazards->record_unknown_work(record().busy_on.load());
  }
  auto& objects = tracking.untracked_objects;
  for (auto next = objects.upper_bound(range.begin); next != objects.end() && next->second < range.end;)
    next = objects.erase(next);
  return *tracking.hazards;
}

void LockedBlock::mark_synced(const Range& range) const {
  const bool is_whole = range == whole();
  if (is_whole) record().uploaded = true;
  if (state() == nullptr && (is_whole || (record().uploaded && block.one_address()))) return;
  PendingChanges& changes = ensure_state().pending_changes;
  changes.mark_synced(range);
  if (hazards() == nullptr) return;
  changes.apply();
  keep_open_writes_stale(range);
}

void LockedBlock::mark_synced(const BoxCopy& box) const {
  const BoxCopy rows = simplified(box);
  TrackingState& tracking = ensure_state();
  if (!tracking.hazards) return tracking.pending_changes.mark_synced(rows.to, rows.shape);
  tracking.pending_changes.set_synced_in_parts(true);
  tracking.pending_changes.apply();
  tracking.validity.mark_synced(rows.to, rows.shape);
  keep_open_writes_stale({rows.to.offset, end_of(rows.to, rows.shape)});
}

/// More kernels may follow while a writing access is open, so its bytes cannot count as current on the host.
void LockedBlock::keep_open_writes_stale(const Range& range) const {
  Validity& validity = state()->validity;
  for (const Range& overlap : hazards()->open_device_writes(range)) {
    // The host may have written the bytes between a box's rows.
    const std::vector<Range> newer_on_host = validity.stale(Side::Device, overlap);
    validity.mark_written(Side::Device, overlap);
    for (const Range& part : newer_on_host) validity.mark_written(Side::Host, part);
  }
}

}  // namespace twinmem::detail
