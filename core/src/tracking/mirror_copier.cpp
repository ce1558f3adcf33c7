#include "tracking/mirror_copier.hpp"

#include <vector>

#include "base/box_operations.hpp"
#include "streams/call_timer.hpp"

namespace twinmem::detail {

void MirrorCopier::wait_for_device_work(const BlockView& block) {
  Backend& backend = streams_.backend();
  // With several devices, a copy of the host side may be pending on another device's stream.
  if (block.one_address() || (backend.traits().device_count > 1 && block.record->busy_on != no_stream)) {
    streams_.wait_all();
  } else {
    const TimedWait timed;
    backend.streams().synchronize_device(block.placement.device_id);
  }
}

void MirrorCopier::order_copy(const LockedBlock& locked, Side to, const Range& bounds,
                              const StreamRef& stream) {
  if (stream) locked.record().note_work_on(stream.id);
  Hazards* const hazards = locked.hazards();
  if (hazards == nullptr) return;
  hazards->order(locked.use(other(to), bounds, false), stream);
  if (!locked.block.one_address()) hazards->order(locked.use(to, bounds, true), stream);
}

std::unique_ptr<BlockObserver::Copying> MirrorCopier::observe_copy(const LockedBlock& locked,
                                                                   const Transfer& transfer,
                                                                   const StreamRef& stream) {
  BlockObserver* const observer = locked.record().observer.load(std::memory_order_acquire);
  return observer == nullptr ? nullptr : observer->copying(locked.block, transfer, stream);
}

void MirrorCopier::record_copy(const LockedBlock& locked, Side to, const Range& bounds,
                               const StreamRef& stream) {
  Hazards* const hazards = locked.hazards();
  if (hazards == nullptr || !stream || locked.block.one_address()) return;
  hazards->record(std::array{locked.use(other(to), bounds, false), locked.use(to, bounds, true)}, stream);
}

template <class Submit>
void MirrorCopier::submit_observed(const LockedBlock& locked, const Transfer& transfer,
                                   const StreamRef& stream, const Submit& submit) {
  const auto observed = observe_copy(locked, transfer, stream);
  submit();
  if (observed) observed->submitted();
  count_bytes(transfer.to, transfer.bytes);
}

void MirrorCopier::prefetch_managed(std::span<const Region> regions, Side to, int device,
                                    const StreamRef& stream) {
  if (!prefetches_) return;
  copier_.run_on_device(device, stream, [&](NativeStream native) {
    for (const Region& region : regions)
      streams_.backend().memory().prefetch(region.data, region.bytes, to, device, native);
  });
}

[[gnu::noinline]] void MirrorCopier::copy(const LockedBlock& locked, Side to, std::span<const Range> ranges,
                                          const StreamRef& stream) {
  const BlockView& block = locked.block;
  const Range bounds = {ranges.front().begin, ranges.back().end};
  const bool has_members = members_.any_in({block, bounds});
  const std::vector<Range> between_members =
      has_members ? members_.without_members(block, ranges) : std::vector<Range>();
  if (has_members) ranges = between_members;
  order_copy(locked, to, bounds, stream);
  try {
    if (pages_migrate(block.placement.kind) && prefetches_) {
      const TraceSpan span(timeline_, "prefetch", {}, bounds.size(), stream);
      const Region region = {block.host + bounds.begin, bounds.size()};
      prefetch_managed({&region, 1}, to, block.placement.device_id, stream);
    } else if (block.one_address()) {
      return;
    } else if (ranges.size() == 1) {
      const Copy single = locked.copy_to(to, ranges.front());
      submit_observed(locked, {to, ranges, nullptr, single.bytes, false}, stream,
                      [&] { copier_.copy(locked.path_to(to), {&single, 1}, stream); });
    } else if (!ranges.empty()) {
      std::vector<Copy> copies;
      copies.reserve(ranges.size());
      std::size_t bytes = 0;
      for (const Range& range : ranges) bytes += copies.emplace_back(locked.copy_to(to, range)).bytes;
      submit_observed(locked, {to, ranges, nullptr, bytes, false}, stream,
                      [&] { copier_.copy(locked.path_to(to), copies, stream); });
    }
  } catch (...) {
    locked.assume_work_on_any_stream();
    throw;
  }
  record_copy(locked, to, bounds, stream);
  if (has_members && to == Side::Device) {
    // An upload writes all the members in its range, since a kernel may have overwritten any of them.
    members_.mark_stale({block, bounds});
    write_stale_members(locked, bounds, stream);
  }
}

void MirrorCopier::copy_box(const LockedBlock& locked, Side to, const BoxCopy& box, const Range& bounds,
                            const StreamRef& stream) {
  order_copy(locked, to, bounds, stream);
  if (members_.any_in({locked.block, bounds})) return copy(locked, to, rows_of(box), stream);
  try {
    submit_observed(locked, {to, {}, &box, box.shape.bytes(), false}, stream, [&] {
      copier_.copy_box(locked.path_to(to), box, locked.address(to), locked.address(other(to)), stream);
    });
  } catch (...) {
    locked.assume_work_on_any_stream();
    throw;
  }
  record_copy(locked, to, bounds, stream);
}

void MirrorCopier::copy_stale(const LockedBlock& locked, Side to, const Range& range,
                              const StreamRef& stream) {
  if (locked.block.placement.kind == AllocKind::Mapped) return;
  Validity& validity = locked.ensure_state().validity;
  const std::vector<Range> stale = validity.stale(to, range);
  if (stale.empty()) return;
  copy(locked, to, stale, stream);
  if (locked.hazards() == nullptr || !locked.hazards()->any_open()) {
    validity.mark_current(to, range);
  } else {
    for (const Range& part : stale) locked.mark_synced(part);
  }
}

void MirrorCopier::write_members(const LockedBlock& locked, std::span<const MemberTable::Value> values,
                                 const StreamRef& stream) {
  const BlockView& block = locked.block;
  if (values.empty() || block.device == nullptr || block.one_address()) return;
  std::vector<Copy> copies;
  copies.reserve(values.size());
  for (const auto& [offset, pointer] : values) {
    copies.push_back({block.device + offset, static_cast<const void*>(&pointer), sizeof(void*)});
    if (const auto checked = locked.checked_syncs())
      checked->set_ignored({offset, offset + sizeof(void*)}, true);
  }
  const Range bounds = {values.front().offset, values.back().offset + sizeof(void*)};
  order_copy(locked, Side::Device, bounds, stream);
  copier_.upload_values(block.placement.device_id, copies, stream);
  record_copy(locked, Side::Device, bounds, stream);
}

[[gnu::noinline]] void MirrorCopier::write_stale_members(const LockedBlock& locked, const Range& range,
                                                         const StreamRef& stream) {
  try {
    write_members(locked, members_.take_stale({locked.block, range}), stream);
  } catch (...) {
    members_.mark_stale({locked.block, range});
    locked.assume_work_on_any_stream();
    throw;
  }
}

}  // namespace twinmem::detail
