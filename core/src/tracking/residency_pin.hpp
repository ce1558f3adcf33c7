#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <twinmem/export.hpp>

#include "base/range.hpp"
#include "registry/block_view.hpp"

namespace twinmem::detail {

class Blocks;
class ReleasedRanges;

/// Keeps a block's mirror from eviction, on behalf of something that has stored the block's addresses. The
/// block can still be released or resized, and the pin then reports that.
///
/// The constructor and the destructor lock the block, so no record may be locked around them.
class ResidencyPin {
 public:
  /// With a `range`, the pin also reports that a `Group` has released an object in that range.
  ResidencyPin(const Blocks& blocks, const BlockView& block, std::optional<Range> range);
  ResidencyPin(const ResidencyPin&) = delete;
  ResidencyPin& operator=(const ResidencyPin&) = delete;
  TWINMEM_EXPORT ~ResidencyPin();

  /// Throws `InvalidPointer` if the block has been released or resized, or if a `Group` has released an
  /// object in the pinned range.
  TWINMEM_EXPORT void require_live(std::string_view operation) const;

 private:
  bool is_evictable() const { return block_.placement.mirror == Mirror::Evictable; }

  BlockView block_;
  std::string description_;
  // The remaining members are used only by a pin on a range of a `Group`'s block.
  std::shared_ptr<const ReleasedRanges> released_objects_;
  Range range_ = {};
  mutable std::atomic<std::uint64_t> releases_seen_ = 0;
};

}  // namespace twinmem::detail
