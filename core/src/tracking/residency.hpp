#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <twinmem/export.hpp>

#include "blocks/blocks.hpp"
#include "tracking/eviction_order.hpp"
#include "tracking/mirror_copier.hpp"
#include "tracking/residency_pin.hpp"

namespace twinmem::detail {

/// Gives device memory to lazy and evictable mirrors, and evicts the least recently used mirror when a device
/// is full. The class is thread-safe.
class Residency {
 public:
  Residency(Streams& streams, Reclaimer& reclaimer, Blocks& blocks, MemberTable& members,
            MirrorCopier& mirror_copier);

  /// Allocates the block's mirror if it has none, and copies nothing to it. Throws `OutOfMemory`.
  void ensure_mirror(LockedBlock& locked);
  /// Copies an evictable mirror's newer bytes to the host, and frees the mirror. It must not be pinned.
  void evict(LockedBlock& locked);
  std::size_t evictions() const { return evictions_; }

  // No record may be locked around the following calls.

  /// With a `range`, the pin also reports that a `Group` has released an object in that range.
  std::unique_ptr<ResidencyPin> pin(const BlockView& block, std::optional<Range> range = std::nullopt) const {
    return std::make_unique<ResidencyPin>(blocks_, block, range);
  }
  /// Pins the operands that lie in blocks. Consecutive operands of one block share a pin, unless the block is
  /// a `Group`'s.
  TWINMEM_EXPORT std::vector<std::unique_ptr<ResidencyPin>> pin_all(std::span<const Operand> operands) const;
  /// Pins the block, makes sure that it has a mirror, and updates `block.device`. An evicted mirror gets its
  /// values back.
  std::unique_ptr<ResidencyPin> pin_with_mirror(BlockView& block);

 private:
  /// Returns false if every evictable mirror on the device is pinned.
  bool evict_oldest(int device);

  Streams& streams_;
  Blocks& blocks_;
  MemberTable& members_;
  MirrorCopier& mirror_copier_;
  EvictionOrder eviction_order_;
  std::atomic<std::size_t> evictions_ = 0;
};

}  // namespace twinmem::detail
