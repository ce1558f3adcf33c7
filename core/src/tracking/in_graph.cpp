// The library's own uses of blocks, when they are captured. Nothing happens to a block then, so a `Graph`
// notes each use, and keeps the block's books at every launch.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "base/box_operations.hpp"
#include "tracking/captured_block.hpp"
#include "tracking/held.hpp"
#include "tracking/member_values.hpp"

namespace twinmem::detail {

/// A read of a tracked block needs its bytes current. Those that the graph has not changed by then are copied
/// before each launch. Those that it has written on the other side are copied by the graph itself.
class Mirrors::InGraph final : public Replayed {
 public:
  explicit InGraph(Mirrors& mirrors) : mirrors_(mirrors) {}

  void add(Recording& recording, std::string_view operation, const CapturedUse& use) {
    const auto& [block, range] = use.target;
    Entry entry = {.use = use, .made_inside = mirrors_.blocks_.note_use_in_graph(recording, block)};
    if (entry.made_inside && block.one_sided()) return;
    CapturedBlock& captured = blocks_[{block.record, block.version}];
    if (!block.one_sided()) {
      // A download first brings back what an eviction has dropped.
      const bool restores =
          use.syncs && use.side == Side::Host && block.placement.mirror == Mirror::Evictable;
      if (use.syncs ? restores : use.access != Access::Write)
        plan_read(recording, operation, captured, entry);
      if (!use.syncs && use.side == Side::Device && use.access != Access::Write)
        plan_members(recording, operation, captured, entry);
    }
    append(recording, operation, captured, std::move(entry));
  }

  void recorded() override {
    blocks_.clear();
    std::erase_if(entries_,
                  [](const Entry& entry) { return entry.made_inside && !is_live(entry.use.target.block); });
  }

  void check() override {
    for (const Entry& entry : entries_) {
      const Target& target = entry.use.target;
      entry.hold->require_in_place(launch);
      if (entry.reads_stale_bytes && Held(target.block).tracks(target.range))
        refuse(target, "it has had its first tracked access since the graph was made");
      if (entry.members.empty() && !(entry.use.syncs && mirrors_.attachments_.any())) continue;
      if (mirrors_.attachments_.offsets_in(target) != entry.members)
        refuse(target, "members have been attached or detached there since the graph was made");
    }
  }

  void before(const StreamRef& stream) override {
    for (const Entry& entry : entries_) {
      const CapturedUse& use = entry.use;
      use.target.block.record->note_work_on(stream.id);
      if (use.target.block.one_sided()) continue;
      if (!use.syncs) {
        mirrors_.follow_members_for_read(launch, use.side, use.access, use.target);
      } else if (!entry.implicit) {
        mirrors_.follow_members(launch, use.side, use.target);
      }
      Held held(use.target.block);
      if (held.hazards() != nullptr) prepare_tracked(held, entry, stream);
      if (!entry.member_values) continue;
      mirrors_.attachments_.note_missing(use.target);
      entry.member_values->set(mirrors_.attachments_.take_missing(use.target), mirrors_.copier_, stream);
    }
  }

  void not_launched() noexcept override {
    for (const Entry& entry : entries_) {
      if (entry.member_values) mirrors_.attachments_.note_missing(entry.use.target);
    }
  }

  void after(const StreamRef& stream) override {
    for (const Entry& entry : entries_) {
      mirrors_.after_replay(entry.use, stream);
      if (!entry.member_values) continue;
      entry.member_values->launched(stream);
      mirrors_.attachments_.take_missing(entry.use.target);  // an earlier write of the graph has marked them
    }
  }

 private:
  static constexpr std::string_view launch = "launch of a Graph";

  struct Entry {
    CapturedUse use;
    bool made_inside = false;
    bool implicit = false;           // it stands for tracking's own copy, or its write of members
    bool reads_stale_bytes = false;  // a launch throws if the block has become tracked since
    std::vector<Range> read_as_at_launch = {};
    std::unique_ptr<ResidencyPin> hold = {};
    std::vector<std::size_t> members = {};  // offsets of the attached members that its copies skip
    std::unique_ptr<MemberValues> member_values = {};
  };

  static Side side_read_by(const CapturedUse& use) { return use.syncs ? other(use.side) : use.side; }

  [[noreturn]] void refuse(const Target& target, std::string_view reason) const {
    throw Error(fmt::format("twinmem: {} that uses {}: {}; make it again", launch,
                            mirrors_.blocks_.describe(target.block), reason));
  }
  [[noreturn]] void refuse_capture(std::string_view operation, const Target& target,
                                   std::string_view reason) const {
    throw Error(fmt::format("twinmem: {} of {} cannot be captured in a Graph: {}", operation,
                            mirrors_.blocks_.describe(target.block), reason));
  }

  void plan_read(Recording& recording, std::string_view operation, CapturedBlock& captured, Entry& entry) {
    const auto& [block, range] = entry.use.target;
    const Side side = side_read_by(entry.use);
    entry.read_as_at_launch = captured.unchanged(range);
    const std::vector<Range> stale = captured.stale(side, range);
    if (stale.empty()) return;
    entry.reads_stale_bytes = !Held(block).tracks(range);
    if (entry.reads_stale_bytes) return;
    if (block.placement.host_memory != HostMemory::Pinned) {
      refuse_capture(operation, entry.use.target,
                     "it is tracked, and needs values that the graph writes on its other side, but its host "
                     "side is not pinned; make it HostPinned");
    }
    NativeStream stream = recording.streams().native(recording.streams().current());
    for (const Range& part : stale) {
      append(recording, operation, captured,
             {.use = {{block, part}, side, Access::Write, true},
              .made_inside = entry.made_inside,
              .implicit = true});
      const Held held(block);
      for (const Range& piece : mirrors_.attachments_.around_members(block, {&part, 1}))
        mirrors_.copier_.copy_plainly(held.copy(side, piece), stream);
    }
  }

  /// A tracked read on the device first puts back the attached members that twinmem has overwritten there.
  void plan_members(Recording& recording, std::string_view operation, CapturedBlock& captured, Entry& entry) {
    const auto& [block, range] = entry.use.target;
    for (const Range& part : captured.members_overwritten(range)) {
      if (!mirrors_.attachments_.any_in({block, part})) continue;
      if (!Held(block).tracks(range)) {
        entry.reads_stale_bytes = true;
        return;
      }
      append(recording, operation, captured,
             {.use = {{block, part}, Side::Device, Access::Read}, .implicit = true});
    }
  }

  void append(Recording& recording, std::string_view operation, CapturedBlock& captured, Entry entry) {
    const CapturedUse& use = entry.use;
    const auto& [block, range] = use.target;
    const bool mirrored = !block.one_sided() && !block.one_address();
    CapturedStreams& streams = recording.streams();
    entry.hold = mirrors_.hold(use.target);
    if (use.syncs || entry.implicit) entry.members = mirrors_.attachments_.offsets_in(use.target);
    const auto overwritten = [&](std::size_t offset) {
      return captured.written_on_host({offset, offset + sizeof(void*)});
    };
    if (use.syncs && use.side == Side::Device && std::ranges::any_of(entry.members, overwritten))
      refuse_capture(operation, use.target, "the graph has overwritten an attached member on the host");

    const auto order = [&](Side side, bool writes) {
      captured.order({mirrored ? side : Side::Device, range, writes}, streams);
    };
    if (use.syncs) order(other(use.side), false);
    if (!use.syncs || mirrored) order(use.side, use.access != Access::Read || entry.implicit);
    if (mirrored && use.side == Side::Device && !entry.members.empty()) {
      entry.member_values =
          std::make_unique<MemberValues>(mirrors_.blocks_, mirrors_.streams_, block.record->view(),
                                         entry.members, streams.native(streams.current()));
      captured.members_written(range);
    }
    if (mirrored && use.syncs) {
      for (const Range& row : use.box ? rows_of(*use.box) : std::vector{range}) captured.synced(row);
    } else if (mirrored && use.access != Access::Read) {
      captured.written(use.side, range);
    }
    entries_.push_back(std::move(entry));
  }

  void prepare_tracked(Held& held, const Entry& entry, const StreamRef& stream) const {
    const CapturedUse& use = entry.use;
    const Range& range = use.target.range;
    if (held.tracks(range)) {
      for (const Range& part : entry.read_as_at_launch)
        mirrors_.begin_access(held, side_read_by(use), part, Access::Read, stream);
    }
    if (use.syncs) {
      Mirrors::before(held, use.side, range, stream);
    } else if (use.access != Access::Read) {
      mirrors_.begin_own_access(held, use.side, range, Access::Write, stream);
    } else {
      if (use.side == Side::Device && !entry.implicit && mirrors_.attachments_.any() && held.tracks(range))
        mirrors_.write_missing_members(held, range, stream);
      held.hazards()->order(held.use(use.side, range, false), stream);
    }
  }

  Mirrors& mirrors_;
  std::vector<Entry> entries_;
  std::map<std::pair<const Record*, std::uint32_t>, CapturedBlock> blocks_;  // until the graph is made
};

void Mirrors::note_captured(std::string_view operation, const CapturedUse& use) {
  const BlockView& block = use.target.block;
  if (!block) return;
  if (Recording* const recording = Recording::current()) {
    recording->part<InGraph>(this, *this).add(*recording, operation, use);
  } else {
    block.record->note_work_on(any_stream);
  }
  if (block.one_sided()) return;
  Held held(block);
  if (BlockGuard* const guard = held.guard()) guard->lose_sight();
  if (Recording::current() != nullptr) return;
  if (held.hazards() != nullptr) {
    throw Error(
        fmt::format("twinmem: {} of {} cannot be captured in a CUDA graph: the block is tracked, and replays "
                    "would not be; use twinmem::Graph",
                    operation, blocks_.describe(block)));
  }
  if (use.syncs) {
    mark_synced(held, use);
  } else if (use.access != Access::Read) {
    note_write(held, use.side, use.target.range, use.written);
  }
}

void Mirrors::mark_synced(Held& held, const CapturedUse& sync) const {
  if (!held.block.one_address())
    sync.box ? mark_synced(held, *sync.box) : mark_synced(held, sync.target.range);
}

void Mirrors::after_replay(const CapturedUse& use, const StreamRef& stream) {
  const auto& [block, range] = use.target;
  if (block.one_sided()) return;
  Held held(block);
  if (use.syncs) {
    if (block.one_address()) return;
    const std::size_t bytes = use.box ? use.box->shape.bytes() : range.size();
    const Transfer transfer = {use.side, {&range, 1}, nullptr, bytes, false, true};
    announced(held, transfer, stream, [] {});
    after(held, use.side, range, bytes, stream);
    mark_synced(held, use);
    return;
  }
  const bool writes = use.access != Access::Read;
  if (Hazards* const hazards = held.hazards()) {
    hazards->note(std::array{held.use(use.side, range, writes)}, stream);
  }
  if (writes) note_write(held, use.side, range, use.written);
  if (BlockGuard* const guard = held.guard(); guard != nullptr && use.access == Access::Write)
    guard->wrote(use.side, range);
}

}  // namespace twinmem::detail
