// Explicit syncs and prefetch.
#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/box_operations.hpp"
#include "blocks/first_launch.hpp"
#include "tracking/held.hpp"

namespace twinmem::detail {
namespace {

std::string_view name_of(Side to) { return to == Side::Device ? "to_device" : "to_host"; }

/// The box in bytes, from the start of its array.
std::pair<Place, Shape> in_bytes(Side to, const Box& box, std::size_t element_bytes) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (box.first[axis] > box.extents[axis] || box.count[axis] > box.extents[axis] - box.first[axis]) {
      throw InvalidPointer(
          fmt::format("twinmem: {} of a box: on axis {}, {} elements from {} leave the extent {}",
                      name_of(to), axis, box.count[axis], box.first[axis], box.extents[axis]));
    }
  }
  const std::size_t row = checked_product(box.extents[0], element_bytes);
  const std::size_t plane = checked_product(box.extents[1], row);
  checked_product(box.extents[2], plane);
  return {{(box.first[2] * plane) + (box.first[1] * row) + (box.first[0] * element_bytes), row, plane, 0,
           nullptr},
          {box.count[0] * element_bytes, box.count[1], box.count[2]}};
}

/// There is nothing to copy, but the call still reports what is wrong.
void sync_in_one_memory(Streams& streams, std::span<const Target> targets, Stream stream) {
  for (const auto& [block, range] : targets) FirstLaunch::note_use(block.host + range.begin, range.size());
  streams.require_right_results({.native = stream.native()});
}

/// The copies of a batch that take one route.
struct RouteBatch {
  Route route;
  std::vector<Copy> copies;
};

RouteBatch& batch_for(std::vector<RouteBatch>& batches, const Route& route, std::size_t capacity) {
  for (RouteBatch& batch : batches) {
    if (batch.route.host == route.host && batch.route.device == route.device) return batch;
  }
  RouteBatch& batch = batches.emplace_back(RouteBatch{route, {}});
  batch.copies.reserve(capacity);
  return batch;
}

}  // namespace

/// False if there is nothing to copy.
bool Mirrors::prepare_sync(Held& held, Side to, const Range& bounds, const StreamRef& stream) {
  if (held.block.placement.mirror == Mirror::Eager) [[likely]] {
    return true;
  }
  if (to == Side::Device) {
    give_mirror(held);
  } else if (held.block.device != nullptr && held.block.placement.mirror == Mirror::Evictable) {
    // What an eviction dropped must not come back over the host's copy.
    refresh(held, Side::Device, bounds, stream);
  }
  return held.block.device != nullptr;
}

void Mirrors::sync_target(Side to, const Target& target, const StreamRef& stream) {
  Held held(target.block);
  if (!prepare_sync(held, to, target.range, stream)) {
    before(held, to, target.range, stream);  // its write-back may still be on its way
    return;
  }
  transfer(held, to, {&target.range, 1}, stream);
  mark_synced(held, target.range);
}

/// A graph can hold only a plain copy between two fixed addresses.
void Mirrors::sync_captured(Side to, const Target& target, const BoxCopy* box, NativeStream stream) {
  BlockView block = target.block;
  const auto refuse = [&](std::string_view reason) {
    throw Error(fmt::format("twinmem: {} of {} cannot be captured in a graph: {}", name_of(to),
                            blocks_.describe(block), reason));
  };
  if (block.placement.host_memory != HostMemory::Pinned && !block.one_address())
    refuse("its host side is not pinned; make it HostPinned");
  const bool has_members = attachments_.any_in(target);
  if (has_members && Recording::current() == nullptr && !block.one_address())
    refuse("it has attached members, which replays would not keep; use twinmem::Graph");
  std::unique_ptr<ResidencyPin> in_place;
  if (Recording::current() != nullptr) {
    const Recording::Pause pause;
    in_place = hold(block);
    Held held(block);
    if (to == Side::Device || block.placement.mirror == Mirror::Evictable) give_mirror(held);
    block = held.block;
  }
  if (block.device == nullptr) refuse("the block has no mirror yet");
  note_captured(name_of(to),
                {target, to, Access::Write, true, box != nullptr ? std::optional(*box) : std::nullopt});
  if (block.one_address()) return;
  Held held(block);
  if (Recording::current() == nullptr) tracker(held).synced_by_captures.insert(target.range);
  if (has_members) {
    for (const Range& range :
         attachments_.around_members(block, box != nullptr ? rows_of(*box) : std::vector{target.range}))
      copier_.copy_plainly(held.copy(to, range), stream);
  } else if (box != nullptr) {
    backend_.launches().copy_box(simplified(*box), held.address(to), held.address(other(to)), stream);
  } else {
    copier_.copy_plainly(held.copy(to, target.range), stream);
  }
}

void Mirrors::sync(Side to, const void* ptr, std::size_t bytes, Stream stream) {
  if (bytes == 0) return;
  const Target target = resolve(name_of(to), ptr, bytes);
  follow_members(name_of(to), to, target);
  if (!discrete_) return sync_in_one_memory(streams_, {&target, 1}, stream);
  const StreamRef on = streams_.resolve_capturable(stream, name_of(to));
  if (on.captured) [[unlikely]] {
    return sync_captured(to, target, nullptr, on.native);
  }
  wait_if_blocking(target.block, on);
  sync_target(to, target, on);
}

void Mirrors::sync(Side to, std::span<const Region> regions, Stream stream) {
  if (regions.size() == 1) {
    sync(to, regions.front().data, regions.front().bytes, stream);
    return;
  }
  std::vector<Target> targets;
  targets.reserve(regions.size());
  for (const Region& region : regions) {
    if (region.bytes != 0) targets.push_back(resolve(name_of(to), region.data, region.bytes));
  }
  for (const Target& target : targets) follow_members(name_of(to), to, target);
  if (targets.empty()) return;
  if (!discrete_) return sync_in_one_memory(streams_, targets, stream);
  const StreamRef on = streams_.resolve_capturable(stream, name_of(to));
  if (on.captured) {
    for (const Target& target : targets) sync_captured(to, target, nullptr, on.native);
    return;
  }
  const auto pageable = [](const Target& target) {
    return target.block.placement.host_memory == HostMemory::Pageable && !target.block.one_address();
  };
  if (!on || std::ranges::any_of(targets, pageable)) streams_.wait_for_results(on);

  // An evictable mirror could go between the two passes, one address leaves nothing to gather, and members
  // need more than a copy.
  const auto alone = [&](const Target& target) {
    return target.block.placement.mirror == Mirror::Evictable || target.block.one_address() ||
           (to == Side::Host && target.block.device == nullptr) || attachments_.any_in(target);
  };
  std::vector<RouteBatch> batches;
  std::vector<std::unique_ptr<BlockObserver::Copying>> announcements;
  std::size_t bytes = 0;
  // Mirrors come first, so that if one does not fit, nothing has been copied.
  for (const Target& target : targets) {
    if (target.block.device != nullptr || alone(target)) continue;
    Held held(target.block);
    give_mirror(held);
  }
  try {
    const Phase phase(timeline_, name_of(to), "a batch", 0, on);
    for (const Target& target : targets) {
      if (alone(target)) continue;
      RouteBatch& batch = [&]() -> RouteBatch& {
        Held held(target.block);
        before(held, to, target.range, on);
        if (auto copying = held.announce({to, {&target.range, 1}, nullptr, target.range.size(), true}, on)) {
          announcements.push_back(std::move(copying));
        }
        RouteBatch& found =
            batch_for(batches, held.route(to), std::min(targets.size(), max_copies_per_launch));
        found.copies.push_back(held.copy(to, target.range));
        return found;
      }();
      bytes += target.range.size();
      // The link starts on these while the rest are being looked at.
      if (on && batch.route.host == HostMemory::Pinned && batch.copies.size() == max_copies_per_launch) {
        copier_.copy(batch.route, batch.copies, on);
        batch.copies.clear();
      }
    }
    for (const RouteBatch& batch : batches) copier_.copy(batch.route, batch.copies, on);
  } catch (...) {
    for (const Target& target : targets) Held(target.block).lose_track_of_work();
    throw;
  }
  for (const auto& copying : announcements) copying->submitted();
  bytes_to_[index_of(to)].fetch_add(bytes, std::memory_order_relaxed);
  for (const Target& target : targets) {
    if (alone(target)) continue;
    Held held(target.block);
    after(held, to, target.range, 0, on);
    mark_synced(held, target.range);
  }
  for (const Target& target : targets) {
    if (alone(target)) sync_target(to, target, on);
  }
}

void Mirrors::sync(Side to, const void* ptr, std::size_t element_bytes, const Box& box, Stream stream) {
  auto [place, shape] = in_bytes(to, box, element_bytes);
  if (shape.bytes() == 0) return;
  Target target = resolve(name_of(to), ptr, end_of(place, shape));
  place.offset += target.range.begin;
  target.range.begin = place.offset;
  follow_members(name_of(to), to, target);
  if (!discrete_) return sync_in_one_memory(streams_, {&target, 1}, stream);
  BoxCopy copy = {place, place, shape};
  copy.from.base = 1;

  const StreamRef on = streams_.resolve_capturable(stream, name_of(to));
  if (on.captured) return sync_captured(to, target, &copy, on.native);
  wait_if_blocking(target.block, on);
  Held held(target.block);
  const bool has_mirror = prepare_sync(held, to, target.range, on);
  before(held, to, target.range, on);
  // Managed pages under a box hold mostly other bytes, so they are left to migrate on demand.
  if (!has_mirror || held.block.one_address()) return;
  if (attachments_.any_in(target)) {
    transfer(held, to, rows_of(copy), on);
    return mark_synced(held, copy);
  }
  try {
    announced(held, {to, {}, &copy, shape.bytes(), false}, on,
              [&] { copier_.copy_box(held.route(to), copy, held.address(to), held.address(other(to)), on); });
  } catch (...) {
    held.lose_track_of_work();
    throw;
  }
  after(held, to, target.range, shape.bytes(), on);
  mark_synced(held, copy);
}

void Mirrors::migrate(std::span<const Region> regions, int device, Stream stream) {
  const StreamRef on = streams_.resolve_uncaptured(stream, "a move to another device");
  if (!on) streams_.wait_for_results({});
  if (!migrates_) return;
  copier_.on_device(device, on, [&](NativeStream native) {
    for (const Region& region : regions)
      backend_.memory().prefetch(region.data, region.bytes, Side::Device, device, native);
  });
}

void Mirrors::prefetch(Side to, const void* ptr, std::size_t bytes, Stream stream) {
  if (bytes == 0) return;
  const Target target = resolve("prefetch", ptr, bytes);
  follow_members("prefetch", to, target);
  if (!discrete_) return streams_.require_right_results({.native = stream.native()});
  if (target.block.one_address()) {
    sync(to, ptr, bytes, stream);
    return;
  }
  const StreamRef on = streams_.resolve_uncaptured(stream, "prefetch of a mirrored block");
  if (!on) wait_if_blocking(target.block, on);
  Held held(target.block);
  Hazards& hazards = track(held, target.range);
  if (to == Side::Device) give_mirror(held);
  refresh(held, to, target.range, on);
  if (attachments_.any() && to == Side::Device) write_missing_members(held, target.range, on);
  // Bytes that count as current may still be arriving on another stream.
  hazards.order(held.use(to, target.range, false), on);
  if (on && to == Side::Host && held.block.placement.host_memory == HostMemory::Pageable)
    streams_.require_right_results(on);
}

}  // namespace twinmem::detail
