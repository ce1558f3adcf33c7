#include "tracking/explicit_syncs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/box_operations.hpp"
#include "blocks/first_launch.hpp"

namespace twinmem::detail {
namespace {

std::string_view name_of(Side to) { return to == Side::Device ? "to_device" : "to_host"; }

/// Converts a box of elements to bytes, counted from the start of its array.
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

/// A backend with one memory has nothing to copy, but a sync still reports failed work on its stream.
void sync_in_one_memory(Streams& streams, std::span<const BlockRange> parts, Stream stream) {
  for (const auto& [block, range] : parts) FirstLaunch::note_use(block.host + range.begin, range.size());
  streams.throw_if_work_failed({.native = stream.native()});
}

/// Holds the copies of a batch that take the same path.
struct PathBatch {
  CopyPath path;
  std::vector<Copy> copies;
};

PathBatch& batch_for(std::vector<PathBatch>& batches, const CopyPath& path, std::size_t capacity) {
  for (PathBatch& batch : batches) {
    if (batch.path.host == path.host && batch.path.device == path.device) return batch;
  }
  PathBatch& batch = batches.emplace_back(PathBatch{path, {}});
  batch.copies.reserve(capacity);
  return batch;
}

}  // namespace

void ExplicitSyncs::wait_if_blocking(const BlockRange& part, const StreamRef& stream) {
  if (!stream) {
    mirror_copier_.wait_for_device_work(part.block);
    streams_.throw_if_work_failed({});
  } else if (mirror_copier_.copy_blocks(part.block, part.range)) {
    streams_.wait_for_results(stream);
  }
}

bool ExplicitSyncs::prepare_mirror(LockedBlock& locked, Side to, const Range& bounds,
                                   const StreamRef& stream) {
  if (locked.block.placement.mirror == Mirror::Eager) [[likely]] {
    return true;
  }
  if (to == Side::Device) {
    residency_.ensure_mirror(locked);
  } else if (locked.block.device != nullptr && locked.block.placement.mirror == Mirror::Evictable) {
    // Since an eviction, parts of the mirror may hold no values. A download must not copy those to the host.
    mirror_copier_.copy_stale(locked, Side::Device, bounds, stream);
  }
  return locked.block.device != nullptr;
}

void ExplicitSyncs::sync_range(Side to, const BlockRange& part, const StreamRef& stream) {
  LockedBlock locked(part.block);
  if (!prepare_mirror(locked, to, part.range, stream)) {
    // The write-back of an evicted mirror may still be running.
    return MirrorCopier::order_copy(locked, to, part.range, stream);
  }
  mirror_copier_.copy(locked, to, {&part.range, 1}, stream);
  locked.mark_synced(part.range);
}

// A graph can hold only a plain copy between two fixed addresses.
void ExplicitSyncs::capture_sync(Side to, const BlockRange& part, const BoxCopy* box, NativeStream stream) {
  BlockView block = part.block;
  const auto refuse = [&](std::string_view reason) {
    throw Error(fmt::format("twinmem: {} of {} cannot be captured in a graph: {}", name_of(to),
                            blocks_.queries().describe(block), reason));
  };
  if (block.placement.host_memory != HostMemory::Pinned && !block.one_address())
    refuse("its host side is not pinned; make it HostPinned");
  const bool in_graph = Recording::current() != nullptr;
  const bool has_members = member_table_.any_in(part);
  if (has_members && !in_graph && !block.one_address())
    refuse("it has attached members, which replays would not keep; use twinmem::Graph");
  std::unique_ptr<ResidencyPin> pin;
  if (in_graph) {
    const Recording::Pause pause;
    pin = residency_.pin(block);
    LockedBlock locked(block);
    if (to == Side::Device || block.placement.mirror == Mirror::Evictable) residency_.ensure_mirror(locked);
    block = locked.block;
  }
  if (block.device == nullptr) refuse("the block has no mirror yet");
  captured_accesses_.add(name_of(to), {.part = part,
                                       .side = to,
                                       .is_sync = true,
                                       .box = box != nullptr ? std::optional(*box) : std::nullopt});
  if (block.one_address()) return;
  const LockedBlock locked(block);
  if (!in_graph) locked.ensure_state().synced_by_captures.insert(part.range);
  if (has_members) {
    for (const Range& range :
         member_table_.without_members(block, box != nullptr ? rows_of(*box) : std::vector{part.range}))
      copier_.memcpy_async(locked.copy_to(to, range), stream);
  } else if (box != nullptr) {
    streams_.backend().launches().copy_box(simplified(*box), locked.address(to), locked.address(other(to)),
                                           stream);
  } else {
    copier_.memcpy_async(locked.copy_to(to, part.range), stream);
  }
}

void ExplicitSyncs::sync(Side to, const void* ptr, std::size_t bytes, Stream stream) {
  if (bytes == 0) return;
  const BlockRange part = lookup_.mirrored_range(name_of(to), ptr, bytes);
  members_.update_before_copy(name_of(to), to, part);
  if (!discrete_) return sync_in_one_memory(streams_, {&part, 1}, stream);
  const StreamRef on = streams_.resolve_capturable(stream, name_of(to));
  if (on.captured) [[unlikely]] {
    return capture_sync(to, part, nullptr, on.native);
  }
  wait_if_blocking(part, on);
  sync_range(to, part, on);
}

// An evictable mirror could be evicted while its block is unlocked between the passes of a batch. A block
// with one address needs no copy, and attached members need more than one.
bool ExplicitSyncs::can_batch(Side to, const BlockRange& part) const {
  return part.block.placement.mirror != Mirror::Evictable && !part.block.one_address() &&
         (to == Side::Device || part.block.device != nullptr) && !member_table_.any_in(part);
}

void ExplicitSyncs::sync_batch(Side to, std::span<const BlockRange> parts, const StreamRef& stream) {
  // The mirrors are allocated first, so that nothing has been copied if one does not fit.
  for (const BlockRange& part : parts) {
    if (part.block.device != nullptr || !can_batch(to, part)) continue;
    LockedBlock locked(part.block);
    residency_.ensure_mirror(locked);
  }
  std::vector<PathBatch> batches;
  std::vector<std::unique_ptr<BlockObserver::Copying>> observed_copies;
  const auto add_to_batch = [&](const BlockRange& part) -> PathBatch& {
    const LockedBlock locked(part.block);
    MirrorCopier::order_copy(locked, to, part.range, stream);
    const Transfer transfer = {to, {&part.range, 1}, nullptr, part.range.size(), true};
    if (auto observed = MirrorCopier::observe_copy(locked, transfer, stream))
      observed_copies.push_back(std::move(observed));
    PathBatch& batch = batch_for(batches, locked.path_to(to), std::min(parts.size(), max_copies_per_launch));
    batch.copies.push_back(locked.copy_to(to, part.range));
    return batch;
  };
  const auto submit = [&](const PathBatch& batch) {
    const auto observed = blocks_.observers().copying_batch(to, batch.path.host, batch.copies, stream);
    copier_.copy(batch.path, batch.copies, stream);
    if (observed) observed->submitted();
  };
  std::size_t bytes = 0;
  try {
    const TraceSpan span(timeline_, name_of(to), "a batch", 0, stream);
    for (const BlockRange& part : parts) {
      if (!can_batch(to, part)) continue;
      PathBatch& batch = add_to_batch(part);
      bytes += part.range.size();
      // A full launch is submitted at once, so that the device copies while the host prepares the rest.
      if (stream && batch.path.host == HostMemory::Pinned && batch.copies.size() == max_copies_per_launch) {
        submit(batch);
        batch.copies.clear();
      }
    }
    for (const PathBatch& batch : batches) submit(batch);
  } catch (...) {
    for (const BlockRange& part : parts) LockedBlock(part.block).assume_work_on_any_stream();
    throw;
  }
  for (const auto& observed : observed_copies) observed->submitted();
  mirror_copier_.count_bytes(to, bytes);
  for (const BlockRange& part : parts) {
    if (!can_batch(to, part)) continue;
    const LockedBlock locked(part.block);
    MirrorCopier::record_copy(locked, to, part.range, stream);
    locked.mark_synced(part.range);
  }
}

void ExplicitSyncs::sync(Side to, std::span<const Region> regions, Stream stream) {
  if (regions.size() == 1) return sync(to, regions.front().data, regions.front().bytes, stream);
  std::vector<BlockRange> parts;
  parts.reserve(regions.size());
  for (const Region& region : regions) {
    if (region.bytes != 0) parts.push_back(lookup_.mirrored_range(name_of(to), region.data, region.bytes));
  }
  for (const BlockRange& part : parts) members_.update_before_copy(name_of(to), to, part);
  if (parts.empty()) return;
  if (!discrete_) return sync_in_one_memory(streams_, parts, stream);
  const StreamRef on = streams_.resolve_capturable(stream, name_of(to));
  if (on.captured) {
    for (const BlockRange& part : parts) capture_sync(to, part, nullptr, on.native);
    return;
  }
  const auto blocks = [&](const BlockRange& part) {
    return mirror_copier_.copy_blocks(part.block, part.range);
  };
  if (!on || std::ranges::any_of(parts, blocks)) streams_.wait_for_results(on);
  sync_batch(to, parts, on);
  for (const BlockRange& part : parts) {
    if (!can_batch(to, part)) sync_range(to, part, on);
  }
}

void ExplicitSyncs::sync(Side to, const void* ptr, std::size_t element_bytes, const Box& box, Stream stream) {
  auto [place, shape] = in_bytes(to, box, element_bytes);
  if (shape.bytes() == 0) return;
  BlockRange part = lookup_.mirrored_range(name_of(to), ptr, end_of(place, shape));
  place.offset += part.range.begin;
  part.range.begin = place.offset;
  members_.update_before_copy(name_of(to), to, part);
  if (!discrete_) return sync_in_one_memory(streams_, {&part, 1}, stream);
  BoxCopy copy = {place, place, shape};
  copy.from.base = 1;

  const StreamRef on = streams_.resolve_capturable(stream, name_of(to));
  if (on.captured) return capture_sync(to, part, &copy, on.native);
  wait_if_blocking(part, on);
  LockedBlock locked(part.block);
  // The managed pages that a box touches hold mostly other bytes, so they are left to migrate on demand.
  if (!prepare_mirror(locked, to, part.range, on) || locked.block.one_address())
    return MirrorCopier::order_copy(locked, to, part.range, on);
  mirror_copier_.copy_box(locked, to, copy, part.range, on);
  locked.mark_synced(copy);
}

void ExplicitSyncs::prefetch_to_device(std::span<const Region> regions, int device, Stream stream) {
  const StreamRef on = streams_.resolve_uncaptured(stream, "a move to another device");
  if (!on) streams_.wait_for_results({});
  mirror_copier_.prefetch_managed(regions, Side::Device, device, on);
}

void ExplicitSyncs::prefetch(Side to, const void* ptr, std::size_t bytes, Stream stream) {
  if (bytes == 0) return;
  const BlockRange part = lookup_.mirrored_range("prefetch", ptr, bytes);
  members_.update_before_copy("prefetch", to, part);
  if (!discrete_) return streams_.throw_if_work_failed({.native = stream.native()});
  if (part.block.one_address()) return sync(to, ptr, bytes, stream);
  const StreamRef on = streams_.resolve_uncaptured(stream, "prefetch of a mirrored block");
  if (!on) wait_if_blocking(part, on);
  LockedBlock locked(part.block);
  Hazards& hazards = locked.ensure_tracked(streams_, part.range);
  if (to == Side::Device) residency_.ensure_mirror(locked);
  mirror_copier_.copy_stale(locked, to, part.range, on);
  if (member_table_.any() && to == Side::Device) mirror_copier_.write_stale_members(locked, part.range, on);
  // Bytes that count as current may still be arriving on another stream.
  hazards.order(locked.use(to, part.range, false), on);
  if (on && to == Side::Host && mirror_copier_.copy_blocks(part.block, part.range))
    streams_.throw_if_work_failed(on);
}

}  // namespace twinmem::detail
