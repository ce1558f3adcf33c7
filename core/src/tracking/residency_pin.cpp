#include "tracking/residency_pin.hpp"

#include <fmt/core.h>

#include "base/process.hpp"
#include "blocks/blocks.hpp"
#include "tracking/locked_block.hpp"

namespace twinmem::detail {

ResidencyPin::ResidencyPin(const Blocks& blocks, const BlockView& block, std::optional<Range> range)
    : block_(block), description_(blocks.queries().describe(block)) {
  if (range && blocks.queries().flags_of(block).owned) {
    const LockedBlock locked(block);
    std::shared_ptr<ReleasedRanges>& released = locked.ensure_state().released_objects;
    if (!released) released = std::make_shared<ReleasedRanges>();
    released_objects_ = released;
    range_ = *range;
    releases_seen_ = released->count();
  }
  if (!is_evictable()) return;
  const LockedBlock locked(block);
  locked.ensure_state();
  locked.add_pins(1);
}

ResidencyPin::~ResidencyPin() {
  if (!is_evictable() || unusable_after_fork()) return;
  const LockedBlock locked(*block_.record);
  if (!locked.block || locked.block.version != block_.version) return;
  locked.assume_work_on_any_stream();  // The pin's owner may have left a kernel running.
  locked.add_pins(-1);
}

void ResidencyPin::require_live(std::string_view operation) const {
  if (!is_live(block_)) {
    throw InvalidPointer(
        fmt::format("twinmem: {}: {} has been released or resized since its address was taken; start again "
                    "from the new one",
                    operation, description_));
  }
  const std::uint64_t releases = released_objects_ ? released_objects_->count() : 0;
  if (releases == releases_seen_) return;
  if (released_objects_->any_since(releases_seen_, range_) ||
      released_objects_->is_incomplete_since(releases_seen_)) {
    throw InvalidPointer(
        fmt::format("twinmem: {}: an object in bytes {} to {} of {} has been released from its Group since "
                    "its address was taken; start again from a live one",
                    operation, range_.begin, range_.end, description_));
  }
  releases_seen_ = releases;
}

}  // namespace twinmem::detail
