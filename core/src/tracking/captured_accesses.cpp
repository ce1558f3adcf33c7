#include "tracking/captured_accesses.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/box_operations.hpp"
#include "tracking/captured_block.hpp"
#include "tracking/member_values.hpp"

namespace twinmem::detail {
namespace {

void mark_synced_by(const LockedBlock& locked, const CapturedAccess& sync) {
  if (locked.block.one_address()) return;
  sync.box ? locked.mark_synced(*sync.box) : locked.mark_synced(sync.part.range);
}

std::vector<Range> ranges_synced_by(const CapturedAccess& sync) {
  return sync.box ? rows_of(*sync.box) : std::vector{sync.part.range};
}

Side side_read_by(const CapturedAccess& access) { return access.is_sync ? other(access.side) : access.side; }

}  // namespace

/// Holds the accesses of one `Graph`, and tracks them at each launch.
///
/// A read of a tracked block needs current bytes. Stale bytes that the graph has not changed before the read
/// are copied before each launch. Bytes that the graph has written on the other side are copied by the graph
/// itself.
class CapturedAccesses::OfGraph final : public GraphPart {
 public:
  explicit OfGraph(CapturedAccesses& owner) : owner_(owner) {}

  void add(Recording& recording, std::string_view operation, const CapturedAccess& use) {
    const BlockView& block = use.part.block;
    Entry entry = {.use = use, .allocated_by_graph = owner_.blocks_.note_use_in_graph(recording, block)};
    if (entry.allocated_by_graph && block.one_sided()) return;
    CapturedBlock& captured = blocks_[{block.record, block.version}];
    if (!block.one_sided()) {
      // A download must first restore the bytes that an eviction has dropped from the mirror.
      const bool restores =
          use.is_sync && use.side == Side::Host && block.placement.mirror == Mirror::Evictable;
      if (use.is_sync ? restores : use.access != Access::Write)
        capture_stale_copies(recording, operation, captured, entry);
      if (!use.is_sync && use.side == Side::Device && use.access != Access::Write)
        capture_member_writes(recording, operation, captured, entry);
    }
    append(recording, operation, captured, std::move(entry));
  }

  void after_capture() override {
    blocks_.clear();
    std::erase_if(entries_, [](const Entry& entry) {
      return entry.allocated_by_graph && !is_live(entry.use.part.block);
    });
    std::set<std::pair<const Record*, Side>> synced;
    for (const Entry& entry : entries_) {
      if (entry.use.is_sync) synced.emplace(entry.use.part.block.record, entry.use.side);
    }
    for (Entry& entry : entries_)
      entry.syncs_one_way =
          entry.use.is_sync && !synced.contains({entry.use.part.block.record, other(entry.use.side)});
  }

  void check() override {
    for (const Entry& entry : entries_) {
      const BlockRange& part = entry.use.part;
      entry.pin->require_live(launch);
      if (entry.must_stay_untracked && LockedBlock(part.block).is_tracked(part.range))
        refuse_launch(part, "it has had its first tracked access since the graph was made");
      if (entry.member_offsets.empty() && !(entry.use.is_sync && owner_.member_table_.any())) continue;
      if (owner_.member_table_.offsets_in(part) != entry.member_offsets)
        refuse_launch(part, "members have been attached or detached there since the graph was made");
    }
  }

  void before_launch(const StreamRef& stream) override {
    for (const Entry& entry : entries_) {
      const CapturedAccess& use = entry.use;
      use.part.block.record->note_work_on(stream.id);
      if (use.part.block.one_sided()) continue;
      if (!use.is_sync) {
        owner_.members_.update_before_own_access(launch, use.side, use.access, use.part);
      } else if (!entry.is_implicit) {
        owner_.members_.update_before_copy(launch, use.side, use.part);
      }
      LockedBlock locked(use.part.block);
      if (locked.hazards() != nullptr) prepare_tracked(locked, entry, stream);
      if (const auto checked = locked.checked_syncs(); checked && entry.syncs_one_way)
        checked->before_replay(use.side, ranges_synced_by(use), stream);
      if (!entry.member_values) continue;
      owner_.member_table_.mark_stale(use.part);
      entry.member_values->set(owner_.member_table_.take_stale(use.part), owner_.copier_, stream);
    }
  }

  void launch_failed() noexcept override {
    for (const Entry& entry : entries_) {
      if (entry.member_values) owner_.member_table_.mark_stale(entry.use.part);
    }
  }

  void after_launch(const StreamRef& stream) override {
    for (const Entry& entry : entries_) {
      record_launched(entry, stream);
      if (!entry.member_values) continue;
      entry.member_values->record_use(stream);
      // An earlier write of the graph may have marked these members as stale, and this entry rewrites them.
      owner_.member_table_.take_stale(entry.use.part);
    }
  }

 private:
  static constexpr std::string_view launch = "launch of a Graph";

  struct Entry {
    CapturedAccess use;
    bool allocated_by_graph = false;
    bool is_implicit = false;    // Tracking has added this copy, or this write of attached members.
    bool syncs_one_way = false;  // It is a sync, and the graph has none of the block in the other direction.
    bool must_stay_untracked = false;              // It reads stale bytes, for which the graph has no copy.
    std::vector<Range> copied_before_launch = {};  // It reads these bytes before the graph changes them.
    std::unique_ptr<ResidencyPin> pin = {};
    std::vector<std::size_t> member_offsets = {};  // Its copies skip these attached members.
    std::unique_ptr<MemberValues> member_values = {};
  };

  [[noreturn]] void refuse_launch(const BlockRange& part, std::string_view reason) const {
    throw Error(fmt::format("twinmem: {} that uses {}: {}; make it again", launch,
                            owner_.blocks_.queries().describe(part.block), reason));
  }
  [[noreturn]] void refuse_capture(std::string_view operation, const BlockRange& part,
                                   std::string_view reason) const {
    throw Error(fmt::format("twinmem: {} of {} cannot be captured in a Graph: {}", operation,
                            owner_.blocks_.queries().describe(part.block), reason));
  }

  /// Before a read of a tracked range, captures copies of the bytes that the graph wrote on the other side.
  void capture_stale_copies(Recording& recording, std::string_view operation, CapturedBlock& captured,
                            Entry& entry) {
    const auto& [block, range] = entry.use.part;
    const Side side = side_read_by(entry.use);
    entry.copied_before_launch = captured.unchanged(range);
    const std::vector<Range> stale = captured.stale(side, range);
    if (stale.empty()) return;
    entry.must_stay_untracked = !LockedBlock(block).is_tracked(range);
    if (entry.must_stay_untracked) return;
    if (block.placement.host_memory != HostMemory::Pinned) {
      refuse_capture(operation, entry.use.part,
                     "it is tracked, and needs values that the graph writes on its other side, but its host "
                     "side is not pinned; make it HostPinned");
    }
    NativeStream stream = recording.streams().native(recording.streams().current());
    for (const Range& part : stale) {
      append(recording, operation, captured,
             {.use = {.part = {block, part}, .side = side, .is_sync = true},
              .allocated_by_graph = entry.allocated_by_graph,
              .is_implicit = true});
      const LockedBlock locked(block);
      for (const Range& piece : owner_.member_table_.without_members(block, {&part, 1}))
        owner_.copier_.memcpy_async(locked.copy_to(side, piece), stream);
    }
  }

  /// Before a read of a tracked range on the device, captures writes that restore the attached members which
  /// the graph has overwritten there.
  void capture_member_writes(Recording& recording, std::string_view operation, CapturedBlock& captured,
                             Entry& entry) {
    const auto& [block, range] = entry.use.part;
    for (const Range& part : captured.with_overwritten_members(range)) {
      if (!owner_.member_table_.any_in({block, part})) continue;
      if (!LockedBlock(block).is_tracked(range)) {
        entry.must_stay_untracked = true;
        return;
      }
      append(recording, operation, captured,
             {.use = {{block, part}, Side::Device, Access::Read}, .is_implicit = true});
    }
  }

  void append(Recording& recording, std::string_view operation, CapturedBlock& captured, Entry entry) {
    const CapturedAccess& use = entry.use;
    const auto& [block, range] = use.part;
    const bool mirrored = !block.one_sided() && !block.one_address();
    CapturedStreams& streams = recording.streams();
    entry.pin = owner_.residency_.pin(block, range);
    if (use.is_sync || entry.is_implicit) entry.member_offsets = owner_.member_table_.offsets_in(use.part);
    const auto overwritten = [&](std::size_t offset) {
      return captured.written_on_host({offset, offset + sizeof(void*)});
    };
    if (use.is_sync && use.side == Side::Device && std::ranges::any_of(entry.member_offsets, overwritten))
      refuse_capture(operation, use.part, "the graph has overwritten an attached member on the host");

    const auto order = [&](Side side, bool writes) {
      captured.order({mirrored ? side : Side::Device, use.part.range, writes}, streams);
    };
    if (use.is_sync) order(other(use.side), false);
    if (!use.is_sync || mirrored) order(use.side, use.access != Access::Read || entry.is_implicit);
    if (mirrored && use.side == Side::Device && !entry.member_offsets.empty()) {
      entry.member_values =
          std::make_unique<MemberValues>(owner_.blocks_, owner_.streams_, block.record->view(),
                                         entry.member_offsets, streams.native(streams.current()));
      captured.mark_members_restored(range);
    }
    if (mirrored && use.is_sync) {
      for (const Range& row : ranges_synced_by(use)) captured.mark_synced(row);
    } else if (mirrored && use.access != Access::Read) {
      captured.mark_written(use.side, range);
    }
    entries_.push_back(std::move(entry));
  }

  /// Before a launch, copies the stale bytes that the entry reads, and orders `stream` after conflicting
  /// work.
  void prepare_tracked(LockedBlock& locked, const Entry& entry, const StreamRef& stream) const {
    const CapturedAccess& use = entry.use;
    const Range& range = use.part.range;
    if (locked.is_tracked(range)) {
      for (const Range& part : entry.copied_before_launch)
        owner_.accesses_.prepare(locked, side_read_by(use), part, Access::Read, stream);
    }
    if (use.is_sync) {
      MirrorCopier::order_copy(locked, use.side, range, stream);
    } else if (use.access != Access::Read) {
      owner_.accesses_.prepare_if_tracked(locked, use.side, range, Access::Write, stream);
    } else {
      if (use.side == Side::Device && !entry.is_implicit && owner_.member_table_.any() &&
          locked.is_tracked(range)) {
        owner_.mirror_copier_.write_stale_members(locked, range, stream);
      }
      locked.hazards()->order(locked.use(use.side, range, false), stream);
    }
  }

  /// After a launch, records the access as if its work had just been submitted to `stream`.
  void record_launched(const Entry& entry, const StreamRef& stream) const {
    const CapturedAccess& use = entry.use;
    const auto& [block, range] = use.part;
    if (block.one_sided()) return;
    const LockedBlock locked(block);
    if (const auto checked = locked.checked_syncs();
        checked && use.side == Side::Host && use.access != Access::Read)
      checked->after_queued_write(range, false, stream);
    if (use.is_sync) {
      if (block.one_address()) return;
      const SiteScope site(use.site);
      const std::size_t bytes = use.box ? use.box->shape.bytes() : range.size();
      const Transfer transfer = {use.side, {&range, 1}, nullptr, bytes, false, true};
      if (const auto observed = MirrorCopier::observe_copy(locked, transfer, stream)) observed->submitted();
      owner_.mirror_copier_.count_bytes(use.side, bytes);
      MirrorCopier::record_copy(locked, use.side, range, stream);
      mark_synced_by(locked, use);
      if (const auto checked = locked.checked_syncs())
        checked->after_replay(use.side, ranges_synced_by(use), entry.syncs_one_way, stream);
      return;
    }
    const bool writes = use.access != Access::Read;
    if (Hazards* const hazards = locked.hazards())
      hazards->record(std::array{locked.use(use.side, range, writes)}, stream);
    if (writes) owner_.accesses_.record_write(locked, use.side, range, use.written);
    if (const auto checked = locked.checked_syncs(); checked && use.access == Access::Write)
      checked->before_write(use.side, range);
  }

  CapturedAccesses& owner_;
  std::vector<Entry> entries_;
  // The key is a block's record and version. The map is emptied when the capture ends.
  std::map<std::pair<const Record*, std::uint32_t>, CapturedBlock> blocks_;
};

void CapturedAccesses::add(std::string_view operation, const CapturedAccess& access) {
  const BlockView& block = access.part.block;
  if (!block) return;
  Recording* const recording = Recording::current();
  if (recording != nullptr) {
    recording->part<OfGraph>(this, *this).add(*recording, operation, access);
  } else {
    block.record->note_work_on(any_stream);
  }
  if (block.one_sided()) return;
  const LockedBlock locked(block);
  if (recording != nullptr) return;
  if (locked.hazards() != nullptr) {
    throw Error(
        fmt::format("twinmem: {} of {} cannot be captured in a CUDA graph: the block is tracked, and replays "
                    "would not be; use twinmem::Graph",
                    operation, blocks_.queries().describe(block)));
  }
  if (access.is_sync) {
    mark_synced_by(locked, access);
  } else if (access.access != Access::Read) {
    accesses_.record_write(locked, access.side, access.part.range, access.written);
  }
}

}  // namespace twinmem::detail
