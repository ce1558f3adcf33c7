// The library's own uses of blocks, when they are captured. Nothing happens to a block then, so a `Graph`
// notes each use, and keeps the block's books at every launch.

#include <vector>

#include <fmt/core.h>
#include "base/box_operations.hpp"
#include "tracking/held.hpp"

namespace twinmem::detail {

class Mirrors::InGraph final : public Replayed {
 public:
  explicit InGraph(Mirrors& mirrors) : mirrors_(mirrors) {}

  void add(const CapturedUse& use) {
    entries_.push_back({use, mirrors_.hold(use.target), mirrors_.attachments_.offsets_in(use.target)});
  }

  void check() override {
    constexpr std::string_view operation = "launch of a Graph";
    for (const auto& [use, hold, members] : entries_) {
      hold->require_in_place(operation);
      if (!use.syncs || (members.empty() && !mirrors_.attachments_.any())) continue;
      if (mirrors_.attachments_.offsets_in(use.target) != members) {
        throw Error(fmt::format(
            "twinmem: {}: members of {} have been attached or detached since it was made; make it again",
            operation, mirrors_.blocks_.describe(use.target.block)));
      }
      mirrors_.follow_members(operation, use.side, use.target);
    }
  }
  // Whatever is copied here is current before the graph, so it does no harm if the graph overwrites it first.
  void before(const StreamRef& stream) override {
    for (const Entry& entry : entries_) mirrors_.before_replay(entry.use, stream);
  }
  void after(const StreamRef& stream) override {
    for (const Entry& entry : entries_) mirrors_.after_replay(entry.use, stream);
  }

 private:
  struct Entry {
    CapturedUse use;
    std::unique_ptr<BlockHold> hold;
    std::vector<std::size_t> members;  // which its copies go around
  };

  Mirrors& mirrors_;
  std::vector<Entry> entries_;
};

void Mirrors::note_captured(std::string_view operation, const CapturedUse& use) {
  const BlockView& block = use.target.block;
  if (!block) return;
  if (Recording* const recording = Recording::current()) {
    recording->part<InGraph>(this, *this).add(use);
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
                    "would not be; "
                    "use twinmem::Graph",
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

void Mirrors::before_replay(const CapturedUse& use, const StreamRef& stream) {
  const auto& [block, range] = use.target;
  block.record->note_work_on(stream.id);
  if (block.one_sided()) return;
  Held held(block);
  if (use.syncs) {
    prepare_sync(held, use.side, range, stream);
    before(held, use.side, range, stream);
    if (attachments_.any() && use.side == Side::Device) rewrite_members(held, range, stream);
  } else {
    begin_own_access(held, use.side, range, use.access, stream);
  }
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
    guard->wrote(use.side, range, true);
}

}  // namespace twinmem::detail
