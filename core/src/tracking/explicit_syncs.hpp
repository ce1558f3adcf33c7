#pragma once

#include <cstddef>
#include <span>

#include "tracking/captured_accesses.hpp"

namespace twinmem::detail {

/// Implements `to_device`, `to_host` and `prefetch`. A sync copies all of its range, whether or not it is
/// stale, and does not make a block tracked. The class is thread-safe.
class ExplicitSyncs {
 public:
  ExplicitSyncs(Streams& streams, const Blocks& blocks, Copier& copier, const RangeLookup& lookup,
                const MemberTable& member_table, MirrorCopier& mirror_copier, Residency& residency,
                AttachedMembers& members, CapturedAccesses& captured_accesses, Timeline* timeline)
      : streams_(streams),
        blocks_(blocks),
        copier_(copier),
        lookup_(lookup),
        member_table_(member_table),
        mirror_copier_(mirror_copier),
        residency_(residency),
        members_(members),
        captured_accesses_(captured_accesses),
        timeline_(timeline),
        discrete_(streams.backend().traits().discrete) {}

  void sync(Side to, const void* ptr, std::size_t bytes, Stream stream);
  void sync(Side to, std::span<const Region> regions, Stream stream);
  void sync(Side to, const void* ptr, std::size_t element_bytes, const Box& box, Stream stream);
  /// Copies only the stale bytes, and makes the range tracked. For managed memory it is a sync.
  void prefetch(Side to, const void* ptr, std::size_t bytes, Stream stream);
  /// Prefetches managed memory to a device that need not be the block's own.
  void prefetch_to_device(std::span<const Region> regions, int device, Stream stream);

 private:
  /// If a sync of the block will block the host, this waits before the block is locked, and throws if the
  /// results on the stream are wrong. A sync blocks if it has no stream, or copies pageable memory.
  void wait_if_blocking(const BlockRange& part, const StreamRef& stream);
  /// Makes a lazy or evictable mirror ready for a sync. Returns false if there is no mirror to copy from.
  bool prepare_mirror(LockedBlock& locked, Side to, const Range& bounds, const StreamRef& stream);
  void sync_range(Side to, const BlockRange& part, const StreamRef& stream);
  /// Returns false for a range that needs more than a plain copy between fixed addresses.
  bool can_batch(Side to, const BlockRange& part) const;
  /// Syncs those of `parts` that can be batched, with few launches.
  void sync_batch(Side to, std::span<const BlockRange> parts, const StreamRef& stream);
  /// Captures a sync of `box`, or of the whole range if `box` is null.
  void capture_sync(Side to, const BlockRange& part, const BoxCopy* box, NativeStream stream);

  Streams& streams_;
  const Blocks& blocks_;
  Copier& copier_;
  const RangeLookup& lookup_;
  const MemberTable& member_table_;
  MirrorCopier& mirror_copier_;
  Residency& residency_;
  AttachedMembers& members_;
  CapturedAccesses& captured_accesses_;
  Timeline* timeline_;
  bool discrete_;
};

}  // namespace twinmem::detail
