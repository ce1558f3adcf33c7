// What every operation on a mirrored block shares.
#include "tracking/mirrors.hpp"

#include <fmt/core.h>

#include <vector>

#include "base/box_operations.hpp"
#include "tracking/held.hpp"

namespace twinmem::detail {

Mirrors::Mirrors(Streams& streams, const Registry& registry, Reclaimer& reclaimer, Blocks& blocks,
                 Copier& copier, bool migrates, Timeline* timeline)
    : streams_(streams),
      backend_(streams.backend()),
      registry_(registry),
      blocks_(blocks),
      copier_(copier),
      discrete_(backend_.traits().discrete),
      migrates_(migrates),
      timeline_(timeline) {
  reclaimer.set_eviction([this](int device) { return evict_one(device); });
}

[[gnu::cold, gnu::noinline]] void Mirrors::refuse_target(BlockView block, std::string_view operation,
                                                         const void* ptr, std::size_t bytes) const {
  std::string reason;
  if (!block) {
    reason = blocks_.why_unknown(ptr, "no live block is there; allocate it with twinmem, or adopt it");
  } else if (const std::size_t begin = block.offset_of(ptr); bytes > block.bytes - begin) {
    reason = fmt::format("it starts {} into {} and runs {} past its end; check the count and its unit",
                         readable(begin), blocks_.describe(block), readable(bytes - (block.bytes - begin)));
  } else {
    reason = fmt::format("{} is {} and has no other side; use a mirrored kind, or twinmem::copy",
                         blocks_.describe(block), block.host == nullptr ? "Device" : "HostOnly");
  }
  throw InvalidPointer(fmt::format("twinmem: {} of {} at {}: {}", operation, readable(bytes), ptr, reason));
}

Target Mirrors::resolve_in(const BlockView& block, std::string_view operation, const void* ptr,
                           std::size_t bytes) const {
  const std::size_t begin = block.offset_of(ptr);
  if (bytes > block.bytes - begin) refuse_target(block, operation, ptr, bytes);
  return {block, {begin, begin + bytes}};
}

[[gnu::flatten]] Target Mirrors::resolve(std::string_view operation, const void* ptr,
                                         std::size_t bytes) const {
  const auto found = [&](const BlockView& block) {
    if (block.one_sided()) refuse_target(block, operation, ptr, bytes);
    return resolve_in(block, operation, ptr, bytes);
  };
  return registry_.index().visit(ptr, found, [&]() -> Target { refuse_target({}, operation, ptr, bytes); });
}

void Mirrors::add_counts(Stats& stats) const {
  stats.bytes_to_device = bytes_to_[index_of(Side::Device)];
  stats.bytes_to_host = bytes_to_[index_of(Side::Host)];
  stats.evictions = evictions_;
}

void Mirrors::wait_for_earlier_work(const BlockView& block) {
  // With several devices, a copy of the host side may be pending on another one's stream.
  if (block.one_address() || (backend_.traits().device_count > 1 && block.record->busy_on != no_stream)) {
    streams_.wait_all();
  } else {
    backend_.streams().synchronize_device(block.placement.device_id);
  }
}

void Mirrors::wait_if_blocking(const BlockView& block, const StreamRef& stream) {
  if (!stream) {
    wait_for_earlier_work(block);
    streams_.require_right_results({});
  } else if (block.placement.host_memory == HostMemory::Pageable && !block.one_address()) {
    streams_.wait_for_results(stream);
  }
}

Tracker& Mirrors::tracker(Held& held) const {
  if (held.tracker() == nullptr) {
    auto fresh = std::make_unique<Tracker>(held.block.bytes);
    if (!held.record().uploaded) fresh->validity.start_on(Side::Host, held.whole());
    held.record().state = std::move(fresh);
  }
  return *held.tracker();
}

Hazards& Mirrors::track(Held& held, const Range& range) const {
  Tracker* const state = held.tracker();
  if (state != nullptr && state->hazards && !state->history.any_pending() && state->untracked_objects.empty())
      [[likely]] {
    return *state->hazards;
  }
  return start_tracking(held, range);
}

[[gnu::noinline]] Hazards& Mirrors::start_tracking(Held& held, const Range& range) const {
  Tracker& state = tracker(held);
  state.history.apply();
  if (!state.hazards) {
    state.hazards.emplace(streams_, held.block.placement.mirror == Mirror::Evictable);
    // Untracked work records no events, so what it left running is known only by its stream.
    state.hazards->note_unknown(held.record().busy_on.load());
  }
  auto& objects = state.untracked_objects;
  for (auto next = objects.upper_bound(range.begin); next != objects.end() && next->second < range.end;)
    next = objects.erase(next);
  return *state.hazards;
}

void Mirrors::before(Held& held, Side to, const Range& bounds, const StreamRef& stream) {
  if (stream) held.record().note_work_on(stream.id);
  Hazards* const hazards = held.hazards();
  if (hazards == nullptr) return;
  hazards->order(held.use(other(to), bounds, false), stream);
  if (!held.block.one_address()) hazards->order(held.use(to, bounds, true), stream);
}

void Mirrors::after(Held& held, Side to, const Range& bounds, std::size_t bytes, const StreamRef& stream) {
  if (held.block.one_address()) return;
  if (bytes != 0) bytes_to_[index_of(to)].fetch_add(bytes, std::memory_order_relaxed);
  if (Hazards* const hazards = held.hazards(); hazards != nullptr && stream) {
    hazards->note(std::array{held.use(other(to), bounds, false), held.use(to, bounds, true)}, stream);
  }
}

[[gnu::noinline]] void Mirrors::transfer(Held& held, Side to, std::span<const Range> ranges,
                                         const StreamRef& stream) {
  const Range bounds = {ranges.front().begin, ranges.back().end};
  const int device = held.block.placement.device_id;
  const bool has_members = attachments_.any_in({held.block, bounds});
  const std::vector<Range> around =
      has_members ? attachments_.around_members(held.block, ranges) : std::vector<Range>();
  if (has_members) ranges = around;
  before(held, to, bounds, stream);
  std::size_t bytes = 0;
  try {
    if (pages_migrate(held.block.placement.kind) && migrates_) {
      const Phase phase(timeline_, "prefetch", {}, bounds.size(), stream);
      copier_.on_device(device, stream, [&](NativeStream native) {
        backend_.memory().prefetch(held.block.host + bounds.begin, bounds.size(), to, device, native);
      });
    } else if (held.block.one_address()) {
      return;
    } else if (ranges.size() == 1) {
      const Copy copy = held.copy(to, ranges.front());
      bytes = copy.bytes;
      announced(held, {to, ranges, nullptr, bytes, false}, stream,
                [&] { copier_.copy(held.route(to), {&copy, 1}, stream); });
    } else if (!ranges.empty()) {
      std::vector<Copy> copies;
      copies.reserve(ranges.size());
      for (const Range& range : ranges) bytes += copies.emplace_back(held.copy(to, range)).bytes;
      announced(held, {to, ranges, nullptr, bytes, false}, stream,
                [&] { copier_.copy(held.route(to), copies, stream); });
    }
  } catch (...) {
    held.lose_track_of_work();
    throw;
  }
  after(held, to, bounds, bytes, stream);
  if (has_members && to == Side::Device) rewrite_members(held, bounds, stream);
}

void Mirrors::refresh(Held& held, Side to, const Range& range, const StreamRef& stream) {
  if (held.block.placement.kind == AllocKind::Mapped) return;
  const std::vector<Range> stale = tracker(held).validity.stale(to, range);
  if (stale.empty()) return;
  transfer(held, to, stale, stream);
  if (held.hazards() == nullptr || !held.hazards()->any_open()) {
    held.tracker()->validity.refreshed(to, range);
  } else {
    for (const Range& part : stale) mark_synced(held, part);
  }
}

void Mirrors::mark_synced(Held& held, const Range& range) const {
  Record& record = held.record();
  const bool whole = range == held.whole();
  if (whole) record.uploaded = true;
  if (held.tracker() == nullptr && (whole || (record.uploaded && held.block.one_address()))) return;
  History& history = tracker(held).history;
  history.synced(range);
  if (held.hazards() == nullptr) return;
  history.apply();
  keep_open_writes_stale(held, range);
}

void Mirrors::mark_synced(Held& held, const BoxCopy& box) const {
  const BoxCopy rows = simplified(box);
  Tracker& state = tracker(held);
  if (!state.hazards) return state.history.synced(rows.to, rows.shape);
  state.history.set_synced_in_parts(true);
  state.history.apply();
  state.validity.synced(rows.to, rows.shape);
  keep_open_writes_stale(held, {rows.to.offset, end_of(rows.to, rows.shape)});
}

void Mirrors::note_write(Held& held, Side side, const Range& range, const WrittenPart& written) {
  if (attachments_.any() && side == Side::Device) attachments_.note_missing({held.block, range});
  if (held.tracks(range)) {
    held.tracker()->history.apply();
    held.tracker()->validity.written(side, range);
  } else if (held.block.one_address() || (written.bytes != nullptr && written.bytes->empty())) {
    return;
  } else if (written.bytes != nullptr) {
    tracker(held).history.written(side, *written.bytes, range.begin - written.array_offset);
  } else {
    tracker(held).history.written(side, range);
  }
}

/// More kernels may follow while a writing access lives, so its bytes cannot count as current on the host.
void Mirrors::keep_open_writes_stale(Held& held, const Range& range) {
  if (held.hazards() == nullptr) return;
  Validity& validity = held.tracker()->validity;
  for (const Range& overlap : held.hazards()->open_device_writes(range)) {
    const std::vector<Range> newer_on_host = validity.stale(Side::Device, overlap);  // between a box's rows
    validity.written(Side::Device, overlap);
    for (const Range& part : newer_on_host) validity.written(Side::Host, part);
  }
}

}  // namespace twinmem::detail
