// Tracked access.
#include <fmt/core.h>

#include "blocks/first_launch.hpp"
#include "tracking/held.hpp"

namespace twinmem::detail {
namespace {

// A lease may outlive its block, and by then the record may be another's.
constexpr unsigned version_shift = 32;

}  // namespace

/// Waits with the record unlocked, so that other threads are not held up. The caller must order the access
/// again, since more work may have come meanwhile.
[[gnu::noinline]] void Mirrors::wait_ahead(Held& held, Side side, const Range& range, Access access,
                                           const StreamRef& stream) {
  const bool copies = access != Access::Write && held.tracker()->validity.may_be_stale(side, range) &&
                      !held.block.one_address();
  if (stream && !copies) return;
  Hazards::Obstacles obstacles;
  held.hazards()->find_obstacles(held.use(side, range, access != Access::Read), obstacles);
  if (copies) held.hazards()->find_obstacles(held.use(other(side), range, false), obstacles);
  if (!stream && !obstacles.everything && obstacles.points.empty()) return;
  held.without_lock([&] {
    if (stream || obstacles.everything) streams_.wait(stream);
    for (SyncPoint& point : obstacles.points) point.wait();
  });
}

void Mirrors::begin_access(Held& held, Side side, const Range& range, Access access,
                           const StreamRef& stream) {
  Hazards& hazards = track(held, range);
  const Placement& placement = held.block.placement;
  // On a stream, only a pageable copy makes the host wait.
  if (!stream || placement.host_memory == HostMemory::Pageable) wait_ahead(held, side, range, access, stream);
  if (side == Side::Device && placement.mirror != Mirror::Eager) give_mirror(held);
  if (access != Access::Write) {
    if (BlockGuard* const guard = held.guard()) guard->before_read(side, range, held.tracker()->validity);
    refresh(held, side, range, stream);
  }
  if (attachments_.any() && side == Side::Device) [[unlikely]] {
    write_missing_members(held, range, stream);
  }
  hazards.order(held.use(side, range, access != Access::Read), stream);
  if (side == Side::Host && placement.kind == AllocKind::Unified &&
      !backend_.memory().has_concurrent_managed_access(placement.device_id)) {
    streams_.wait_all();
  }
}

void Mirrors::begin_own_access(Held& held, Side side, const Range& range, Access access,
                               const StreamRef& stream) {
  if (held.tracks(range)) {
    begin_access(held, side, range, access, stream);
  } else if (Hazards* const hazards = held.hazards()) {
    hazards->order(held.use(side, range, access != Access::Read), stream);
  }
}

AccessGuard Mirrors::open_lease(Held& held, Side side, const Range& range, Access access,
                                const StreamRef& stream) {
  const std::uint32_t token = held.hazards()->open(held.use(side, range, access != Access::Read), stream);
  held.record().note_work_on(stream ? stream.id : any_stream);
  held.note_use();
  return AccessGuard(held.address(side) + range.begin, &held.record(),
                     std::uint64_t{held.block.version} << version_shift | token);
}

[[gnu::flatten]] void Mirrors::end_access(Record& record, std::uint64_t token) noexcept {
  const Held held(record);
  if (!held.block || held.block.version != token >> version_shift) return;
  held.hazards()->close(static_cast<std::uint32_t>(token));
  held.note_use();
}

[[gnu::flatten]] AccessGuard Mirrors::access_device(const void* ptr, std::size_t bytes, Access access,
                                                    Stream stream) {
  if (bytes == 0) return {};
  const Target target = resolve("on_device", ptr, bytes);
  follow_members("on_device", Side::Device, target);
  if (!discrete_) return AccessGuard(target.block.host + target.range.begin);
  const StreamRef on = streams_.resolve_uncaptured(stream, "on_device");
  Held held(target.block);
  begin_access(held, Side::Device, target.range, access, on);
  held.hazards()->reserve_open();
  if (access != Access::Read) held.tracker()->validity.written(Side::Device, target.range);
  if (BlockGuard* const guard = held.guard()) guard->wrote(Side::Device, target.range);
  return open_lease(held, Side::Device, target.range, access, on);
}

void* Mirrors::access_host(const void* ptr, std::size_t bytes, Access access) {
  if (bytes == 0) return nullptr;
  const Target target = resolve("on_host", ptr, bytes);
  Recording::refuse("on_host");
  if (discrete_) {
    Held held(target.block);
    begin_access(held, Side::Host, target.range, access, {});
    streams_.require_right_results({});
    if (access != Access::Read) held.tracker()->validity.written(Side::Host, target.range);
    if (BlockGuard* const guard = held.guard()) {
      // What a living device access may still write stays stale, though it has just been copied.
      guard->follow(held.tracker()->validity);
      for (const Range& range : held.tracker()->validity.stale(Side::Host, target.range))
        guard->excuse(range);
    }
  } else {
    streams_.require_right_results({});
  }
  return target.block.host + target.range.begin;
}

/// An attached member has a value of its own on each side, so a mark cannot drop it.
void Mirrors::refuse_dropping_values(Held& held, Side side, const Range& range) const {
  if (held.block.one_address() || held.tracker() == nullptr) return;
  held.tracker()->history.apply();
  if (!held.tracker()->validity.may_be_stale(side, range)) return;
  std::vector<Range> dropped = held.tracker()->validity.unsynced(other(side), range);
  if (!dropped.empty() && attachments_.any()) dropped = attachments_.around_members(held.block, dropped);
  if (dropped.empty()) return;
  const auto name = [](Side of) { return of == Side::Host ? "host" : "device"; };
  throw Error(
      fmt::format("twinmem: mark_modified: byte {0} of {1} has changed on both sides with no sync between, "
                  "so the mark would drop the {2}'s values. Call on_{3} before writing on the {3}, with "
                  "Access::Write if those values are to be discarded",
                  dropped.front().begin, blocks_.describe(held.block), name(other(side)), name(side)));
}

void Mirrors::mark_modified(const void* ptr, std::size_t bytes, Side side) {
  if (bytes == 0) return;
  const Target target = resolve("mark_modified", ptr, bytes);
  Recording::refuse("mark_modified");
  if (!discrete_) return;
  Held held(target.block);
  if (side == Side::Device && held.block.device == nullptr) {
    throw InvalidPointer(
        fmt::format("twinmem: mark_modified: {} has no mirror now, so the device cannot have "
                    "written it; use on_device",
                    blocks_.describe(held.block)));
  }
  refuse_dropping_values(held, side, target.range);
  Hazards& hazards = track(held, target.range);
  held.tracker()->validity.written(side, target.range);
  if (BlockGuard* const guard = held.guard()) guard->wrote(side, target.range);
  if (side == Side::Device) hazards.note(std::array{held.use(side, target.range, true)}, {});
}

void Mirrors::start_afresh(const BlockView& block, const Range& range) {
  if (block.one_sided() || block.one_address()) return;
  Held held(block);
  Tracker& state = tracker(held);
  state.history.renewed(range);
  state.synced_by_captures.erase(range);
  state.untracked_objects.insert_or_assign(range.end, range.begin);
}

void Mirrors::start_on_device(const BlockView& block) {
  if (!discrete_) return;
  Held held(block);
  track(held, held.whole()).note(std::array{held.use(Side::Device, held.whole(), true)}, {});
  held.tracker()->validity.start_on(Side::Device, held.whole());
}

bool Mirrors::is_current(const void* ptr, std::size_t bytes, Side side) {
  if (bytes == 0) return true;
  const Target target = resolve("is_current", ptr, bytes);
  if (target.block.one_address()) return true;
  const Held held(target.block);
  if (held.tracker() == nullptr) return side == Side::Host || held.record().uploaded;
  held.tracker()->history.apply();
  return !held.tracker()->validity.any_stale(side, target.range);
}

Operand Mirrors::operand(std::string_view operation, const void* ptr, std::size_t bytes) const {
  Operand operand = {.data = static_cast<std::byte*>(const_cast<void*>(ptr))};  // NOLINT(*-const-cast)
  if (bytes == 0) return operand;
  if (ptr == nullptr) {
    throw InvalidPointer(fmt::format(
        "twinmem: {} of {} at a null pointer; has its block no such side, or a lazy or evictable mirror?",
        operation, readable(bytes)));
  }
  FirstLaunch::note_use(ptr, bytes);
  BlockView block = registry_.find(ptr);
  // What starts in a loose tail and leaves the block is a neighbour that twinmem does not know.
  if (block && bytes > block.bytes - block.offset_of(ptr) && block.ends_soon_after(ptr) &&
      blocks_.marks_of(block).loose_tail) {
    block = {};
  }
  if (block) {
    operand.target = resolve_in(block, operation, ptr, bytes);
    operand.side = discrete_ && block.on_device(ptr) ? Side::Device : Side::Host;
    operand.host_memory = block.placement.host_memory;
    operand.device = block.placement.device_id;
  } else if (discrete_) {
    const Location location = backend_.memory().locate(ptr);
    const bool on_device = location.type == MemoryType::Device || location.type == MemoryType::Unified;
    operand.side = on_device ? Side::Device : Side::Host;
    operand.device = location.type == MemoryType::Device ? location.device : streams_.current_device();
    if (on_device) streams_.note_used(operand.device);
  }
  return operand;
}

/// Gives whether the block has two sides to keep in step.
inline bool Mirrors::note_work(const BlockView& block, const StreamRef& stream) const {
  if (!block || !discrete_) return false;
  if (stream) block.record->note_work_on(stream.id);
  return !block.one_sided();
}

void Mirrors::touch(std::span<const Operand> operands, Access access, const StreamRef& stream,
                    std::vector<AccessGuard>& leases) {
  const Operand* noted = nullptr;  // it stands for all of its field's arrays in an untracked block
  for (const Operand& operand : operands) {
    const BlockView& block = operand.target.block;
    if (noted != nullptr && block.record == noted->target.block.record &&
        operand.written.bytes == noted->written.bytes) {
      continue;
    }
    if (!note_work(block, stream)) continue;
    AccessGuard& lease =
        leases.emplace_back();  // first, since a lease must not end while its block is locked
    Held held(block);
    lease = touch(held, operand, access, stream);
    noted = held.hazards() == nullptr && operand.written.bytes != nullptr ? &operand : nullptr;
  }
}

AccessGuard Mirrors::touch(const Operand& operand, Access access, const StreamRef& stream) {
  if (!note_work(operand.target.block, stream)) return {};
  follow_members_for_read("a read on the device", operand.side, access, operand.target);
  Held held(operand.target.block);
  return touch(held, operand, access, stream);
}

AccessGuard Mirrors::touch(Held& held, const Operand& operand, Access access, const StreamRef& stream) {
  const auto& [block, range] = operand.target;
  begin_own_access(held, operand.side, range, access, stream);
  if (operand.side == Side::Device && held.block.device != block.device) {
    throw InvalidPointer(fmt::format("twinmem: the mirror of {} was evicted; keep its DeviceAccess alive",
                                     blocks_.describe(held.block)));
  }
  if (access == Access::ReadWrite) note_write(held, operand.side, range, operand.written);
  if (held.hazards() == nullptr) return {};
  if (BlockGuard* const guard = held.guard();
      guard != nullptr && access == Access::Write && operand.side == Side::Host) {
    guard->excuse(range);
  }
  if (stream || (operand.side == Side::Device && block.placement.mirror == Mirror::Evictable)) {
    return open_lease(held, operand.side, range, access, stream);
  }
  return {};
}

void Mirrors::wrote(const Operand& operand) {
  const auto& [block, range] = operand.target;
  if (!block || !discrete_ || block.one_sided()) return;
  Held held(block);
  note_write(held, operand.side, range, operand.written);
  if (BlockGuard* const guard = held.guard()) guard->wrote(operand.side, range);
}

void Mirrors::note_equal(const Target& part) {
  if (!discrete_ || part.block.one_sided()) return;
  Held held(part.block);
  mark_synced(held, part.range);
}

AccessGuard Mirrors::hold_mirror(const BlockView& block) {
  Held held(block);
  if (held.block.device == nullptr) {
    throw InvalidPointer(fmt::format("twinmem: {} has no mirror now", blocks_.describe(held.block)));
  }
  if (block.placement.mirror != Mirror::Evictable) return AccessGuard(held.block.device);
  return open_lease(held, Side::Device, held.whole(), Access::Read, {});
}

}  // namespace twinmem::detail
