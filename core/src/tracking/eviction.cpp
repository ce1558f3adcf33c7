// Mirrors that come and go: lazy ones, and evictable ones.
#include "base/process.hpp"
#include "tracking/held.hpp"

namespace twinmem::detail {

[[gnu::noinline]] void Mirrors::give_mirror(Held& held) {
  if (held.block.device != nullptr) {
    held.note_use();
    return;
  }
  const bool evictable = held.block.placement.mirror == Mirror::Evictable;
  if (evictable) track(held, held.whole());
  blocks_.attach_mirror(held.block);
  attachments_.note_missing({held.block, held.whole()});
  try {
    if (evictable) held.tracker()->eviction_entry.emplace(eviction_order_, held.block);
    held.note_use();
  } catch (...) {
    blocks_.detach_mirror(held.block, {});
    throw;
  }
}

/// Write-backs have a stream of their own, so that they cross the link while uploads go the other way.
void Mirrors::evict(Held& held) {
  const StreamRef& stream = streams_.internal(InternalStream::WriteBack, held.block.placement.device_id);
  refresh(held, Side::Host, held.whole(), stream);
  held.hazards()->order(held.use(Side::Device, held.whole(), true), stream);
  held.tracker()->validity.written(Side::Host, held.whole());
  held.tracker()->eviction_entry.reset();
  blocks_.detach_mirror(held.block, stream);
}

bool Mirrors::evict_one(int device) {
  const CriticalSection section;  // from before the lock, or a fork would miss it
  const BlockView oldest = eviction_order_.lock_oldest(device);
  if (!oldest) return false;
  Held held(oldest, std::adopt_lock);
  evict(held);
  ++evictions_;
  return true;
}

class Mirrors::Hold final : public ResidencyPin {
 public:
  Hold(Mirrors& mirrors, const BlockView& block, std::optional<Range> range)
      : block_(block), name_(mirrors.blocks_.describe(block)) {
    if (range && mirrors.blocks_.marks_of(block).owned) {
      Held held(block);
      std::shared_ptr<ReleasedRanges>& released = mirrors.tracker(held).released;
      if (!released) released = std::make_shared<ReleasedRanges>();
      released_ = released;
      range_ = *range;
      releases_seen_ = released->count();
    }
    if (!evictable()) return;
    Held held(block);
    ++mirrors.tracker(held).holds;
    held.note_use();
  }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold() override {
    if (!evictable() || lost_in_fork()) return;
    const Held held(*block_.record);
    if (!held.block || held.block.version != block_.version) return;
    --held.tracker()->holds;
    held.lose_track_of_work();  // whoever had its address may have left a kernel running
    held.note_use();
  }

  void require_in_place(std::string_view operation) const override {
    if (is_live(block_)) return require_objects_live(operation);
    throw InvalidPointer(
        fmt::format("twinmem: {}: {} has been released or resized since its address was taken; start again "
                    "from the new one",
                    operation, name_));
  }

 private:
  bool evictable() const { return block_.placement.mirror == Mirror::Evictable; }

  void require_objects_live(std::string_view operation) const {
    const std::uint64_t releases = released_ ? released_->count() : 0;
    if (releases == releases_seen_) return;
    if (released_->any_since(releases_seen_, range_)) {
      throw InvalidPointer(
          fmt::format("twinmem: {}: an object in bytes {} to {} of {} has been released from its Group since "
                      "its address was taken; start again from a live one",
                      operation, range_.begin, range_.end, name_));
    }
    releases_seen_ = releases;
  }

  BlockView block_;
  std::string name_;
  std::shared_ptr<const ReleasedRanges> released_;  // null unless it holds a range of a Group's block
  Range range_ = {};
  mutable std::atomic<std::uint64_t> releases_seen_ = 0;
};

std::unique_ptr<ResidencyPin> Mirrors::hold(const BlockView& block) {
  return std::make_unique<Hold>(*this, block, std::nullopt);
}

std::unique_ptr<ResidencyPin> Mirrors::hold(const Target& part) {
  return std::make_unique<Hold>(*this, part.block, part.range);
}

std::unique_ptr<ResidencyPin> Mirrors::hold_with_mirror(BlockView& block) {
  std::unique_ptr<ResidencyPin> kept = hold(block);
  if (block.placement.mirror == Mirror::Eager || !discrete_) return kept;
  Held held(block);
  const bool evicted = held.block.device == nullptr && block.placement.mirror == Mirror::Evictable;
  give_mirror(held);
  if (evicted) refresh(held, Side::Device, held.whole(), {});
  block = held.block;
  return kept;
}

}  // namespace twinmem::detail
