#include "tracking/tracked_accesses.hpp"

#include <fmt/core.h>

#include <array>
#include <vector>

#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

// An access guard may outlive its block, and the record may then describe another block. The upper half of
// the guard's token therefore holds the block's version.
constexpr unsigned version_shift = 32;

/// Tells check mode of an access whose stale bytes are about to be copied.
[[gnu::noinline]] void check_access(const LockedBlock& locked, Side side, const Range& range, Access access,
                                    const StreamRef& stream) {
  const std::shared_ptr<SyncObserver> checked = locked.checked_syncs();
  if (!checked) return;
  checked->set_style(SyncStyle::Tracked);
  if (access == Access::Write) return checked->before_write(side, range);
  const std::vector<Range> stale = locked.state()->validity.stale(side, range);
  if (side == Side::Host) {
    for (const Range& part : stale) checked->before_tracked_download(part);
    return;
  }
  RangeSet current;
  current.insert(range);
  for (const Range& part : stale) current.erase(part);
  // The comparison must follow the uploads on other streams.
  locked.hazards()->order(locked.use(side, range, false), stream);
  for (const Range& part : current.within(range))
    checked->before_read({side, part, true, "tracked access"}, stream);
}

}  // namespace

/// Does the host's waiting with the record unlocked, so that other threads can use the block meanwhile. The
/// caller must still order the access, since those threads may have added work.
[[gnu::noinline]] void TrackedAccesses::wait_unlocked_for_conflicts(LockedBlock& locked, Side side,
                                                                    const Range& range, Access access,
                                                                    const StreamRef& stream) {
  const bool copies = access != Access::Write && locked.state()->validity.may_be_stale(side, range) &&
                      !locked.block.one_address();
  if (stream && !(copies && mirror_copier_.copy_blocks(locked.block, range))) return;
  Hazards::Conflicts conflicts;
  locked.hazards()->find_conflicts(locked.use(side, range, access != Access::Read), conflicts);
  // Check mode could not tell the host's values from those of a kernel that is still writing the mirror.
  const bool overwrites_checked = side == Side::Host && access == Access::Write && locked.checks() != nullptr;
  if (copies || overwrites_checked)
    locked.hazards()->find_conflicts(locked.use(other(side), range, false), conflicts);
  if (!stream && !conflicts.all_work && conflicts.points.empty()) return;
  locked.wait_unlocked([&] {
    if (stream || conflicts.all_work) streams_.wait(stream);
    for (SyncPoint& point : conflicts.points) point.wait();
  });
}

void TrackedAccesses::prepare(LockedBlock& locked, Side side, const Range& range, Access access,
                              const StreamRef& stream) {
  Hazards& hazards = locked.ensure_tracked(streams_, range);
  const Placement& placement = locked.block.placement;
  // With a stream, only a copy of pageable memory makes the host wait.
  if (!stream || placement.host_memory != HostMemory::Pinned)
    wait_unlocked_for_conflicts(locked, side, range, access, stream);
  if (side == Side::Device && placement.mirror != Mirror::Eager) residency_.ensure_mirror(locked);
  if (locked.checks() != nullptr) [[unlikely]] {
    check_access(locked, side, range, access, stream);
  }
  if (access != Access::Write) mirror_copier_.copy_stale(locked, side, range, stream);
  if (member_table_.any() && side == Side::Device) [[unlikely]] {
    mirror_copier_.write_stale_members(locked, range, stream);
  }
  hazards.order(locked.use(side, range, access != Access::Read), stream);
  if (side == Side::Host && placement.kind == AllocKind::Unified &&
      !streams_.backend().memory().has_concurrent_managed_access(placement.device_id)) {
    streams_.wait_all();
  }
}

void TrackedAccesses::prepare_if_tracked(LockedBlock& locked, Side side, const Range& range, Access access,
                                         const StreamRef& stream) {
  if (locked.is_tracked(range)) {
    prepare(locked, side, range, access, stream);
  } else if (Hazards* const hazards = locked.hazards()) {
    hazards->order(locked.use(side, range, access != Access::Read), stream);
  }
}

void TrackedAccesses::record_write(const LockedBlock& locked, Side side, const Range& range,
                                   const WrittenPart& written) {
  if (member_table_.any() && side == Side::Device) member_table_.mark_stale({locked.block, range});
  if (locked.is_tracked(range)) {
    locked.state()->pending_changes.apply();
    locked.state()->validity.mark_written(side, range);
  } else if (locked.block.one_address() || (written.bytes != nullptr && written.bytes->empty())) {
    return;
  } else if (written.bytes != nullptr) {
    locked.ensure_state().pending_changes.mark_written(side, *written.bytes,
                                                       range.begin - written.array_offset);
  } else {
    locked.ensure_state().pending_changes.mark_written(side, range);
  }
}

AccessGuard TrackedAccesses::open(const LockedBlock& locked, Side side, const Range& range, Access access,
                                  const StreamRef& stream) {
  const std::uint32_t token = locked.hazards()->open(locked.use(side, range, access != Access::Read), stream);
  locked.record().note_work_on(stream ? stream.id : any_stream);
  locked.add_pins(1);
  return AccessGuard(locked.address(side) + range.begin, &locked.record(),
                     std::uint64_t{locked.block.version} << version_shift | token);
}

[[gnu::flatten]] void TrackedAccesses::close(Record& record, std::uint64_t token) noexcept {
  const LockedBlock locked(record);
  if (!locked.block || locked.block.version != token >> version_shift) return;
  locked.hazards()->close(static_cast<std::uint32_t>(token));
  locked.add_pins(-1);
}

[[gnu::flatten]] AccessGuard TrackedAccesses::on_device(const void* ptr, std::size_t bytes, Access access,
                                                        Stream stream) {
  if (bytes == 0) return {};
  const BlockRange part = lookup_.mirrored_range("on_device", ptr, bytes);
  members_.update_before_copy("on_device", Side::Device, part);
  if (!discrete_) return AccessGuard(part.block.host + part.range.begin);
  const StreamRef on = streams_.resolve_uncaptured(stream, "on_device");
  LockedBlock locked(part.block);
  prepare(locked, Side::Device, part.range, access, on);
  locked.hazards()->reserve_open();
  if (access != Access::Read) locked.state()->validity.mark_written(Side::Device, part.range);
  return open(locked, Side::Device, part.range, access, on);
}

void* TrackedAccesses::on_host(const void* ptr, std::size_t bytes, Access access) {
  if (bytes == 0) return nullptr;
  const auto [block, range] = lookup_.mirrored_range("on_host", ptr, bytes);
  Recording::refuse("on_host");
  if (discrete_) {
    LockedBlock locked(block);
    prepare(locked, Side::Host, range, access, {});
    streams_.throw_if_work_failed({});
    if (access != Access::Read) locked.state()->validity.mark_written(Side::Host, range);
  } else {
    streams_.throw_if_work_failed({});
  }
  return block.host + range.begin;
}

/// Throws if marking `side` as modified would discard values that only the other side has. An attached member
/// has a value of its own on each side, so it does not count.
void TrackedAccesses::refuse_dropping_values(const LockedBlock& locked, Side side, const Range& range) const {
  TrackingState* const state = locked.state();
  if (locked.block.one_address() || state == nullptr) return;
  state->pending_changes.apply();
  if (!state->validity.may_be_stale(side, range)) return;
  std::vector<Range> dropped = state->validity.unsynced_writes(other(side), range);
  if (!dropped.empty() && member_table_.any()) dropped = member_table_.without_members(locked.block, dropped);
  if (dropped.empty()) return;
  const auto name = [](Side of) { return of == Side::Host ? "host" : "device"; };
  throw Error(fmt::format(
      "twinmem: mark_modified: byte {0} of {1} has changed on both sides with no sync between, "
      "so the mark would drop the {2}'s values. Call on_{3} before writing on the {3}, with "
      "Access::Write if those values are to be discarded",
      dropped.front().begin, blocks_.queries().describe(locked.block), name(other(side)), name(side)));
}

void TrackedAccesses::mark_modified(const void* ptr, std::size_t bytes, Side side) {
  if (bytes == 0) return;
  const auto [block, range] = lookup_.mirrored_range("mark_modified", ptr, bytes);
  Recording::refuse("mark_modified");
  if (!discrete_) return;
  const LockedBlock locked(block);
  if (side == Side::Device && locked.block.device == nullptr) {
    throw InvalidPointer(
        fmt::format("twinmem: mark_modified: {} has no mirror now, so the device cannot have "
                    "written it; use on_device",
                    blocks_.queries().describe(locked.block)));
  }
  refuse_dropping_values(locked, side, range);
  Hazards& hazards = locked.ensure_tracked(streams_, range);
  locked.state()->validity.mark_written(side, range);
  if (const auto checked = locked.checked_syncs()) {
    checked->set_style(SyncStyle::Tracked);
    checked->before_write(side, range);
  }
  if (side == Side::Device) hazards.record(std::array{locked.use(side, range, true)}, {});
}

bool TrackedAccesses::is_current(const void* ptr, std::size_t bytes, Side side) const {
  if (bytes == 0) return true;
  const auto [block, range] = lookup_.mirrored_range("is_current", ptr, bytes);
  if (block.one_address()) return true;
  const LockedBlock locked(block);
  if (locked.state() == nullptr) return side == Side::Host || locked.record().uploaded;
  locked.state()->pending_changes.apply();
  return !locked.state()->validity.any_stale(side, range);
}

void TrackedAccesses::start_on_device(const void* ptr) {
  if (!discrete_) return;
  const LockedBlock locked(lookup_.mirrored_range("allocate", ptr, 0).block);
  Hazards& hazards = locked.ensure_tracked(streams_, locked.whole());
  hazards.record(std::array{locked.use(Side::Device, locked.whole(), true)}, {});
  locked.state()->validity.mark_new(Side::Device, locked.whole());
}

void TrackedAccesses::add_group_object(const BlockRange& object) {
  const auto& [block, range] = object;
  if (block.one_sided() || block.one_address()) return;
  const LockedBlock locked(block);
  TrackingState& state = locked.ensure_state();
  state.pending_changes.mark_new(range);
  state.synced_by_captures.erase(range);
  state.untracked_objects.insert_or_assign(range.end, range.begin);
  if (const auto checked = locked.checked_syncs()) checked->set_ignored(range, false);
}

void TrackedAccesses::remove_group_object(const BlockRange& object) noexcept {
  const LockedBlock locked(*object.block.record);
  if (!locked.block || locked.state() == nullptr) return;
  locked.state()->untracked_objects.erase(object.range.end);
  if (const auto checked = locked.checked_syncs())
    or_warn("check mode", [&] { checked->set_ignored(object.range, true); });
  if (const auto& released = locked.state()->released_objects) released->add(object.range);
}

}  // namespace twinmem::detail
