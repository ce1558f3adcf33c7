#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <span>

#include "streams/trace_span.hpp"
#include "tracking/locked_block.hpp"
#include "tracking/member_table.hpp"

namespace twinmem::detail {

/// Copies between the two sides of a block. It orders each copy after the work that conflicts with it, skips
/// attached members, and reports the copy to diagnostics. The class is thread-safe.
///
/// With a stream, a copy is ordered on that stream. With none, it is complete on return.
class MirrorCopier {
 public:
  /// `prefetches` says whether a copy of managed memory prefetches its pages, or does nothing.
  MirrorCopier(Streams& streams, Copier& copier, MemberTable& members, bool prefetches, Timeline* timeline)
      : streams_(streams), copier_(copier), members_(members), prefetches_(prefetches), timeline_(timeline) {}

  /// Copies `ranges`, which are in order, to side `to`. The caller marks them as synced.
  void copy(const LockedBlock& locked, Side to, std::span<const Range> ranges, const StreamRef& stream);
  /// Copies a box that lies within `bounds`, in a block with two addresses. The caller marks it as synced.
  void copy_box(const LockedBlock& locked, Side to, const BoxCopy& box, const Range& bounds,
                const StreamRef& stream);
  /// Copies the parts of `range` that are stale on side `to`, and marks them as current.
  void copy_stale(const LockedBlock& locked, Side to, const Range& range, const StreamRef& stream);
  /// Prefetches managed memory to the host or to any device, unless prefetching is turned off.
  void prefetch_managed(std::span<const Region> regions, Side to, int device, const StreamRef& stream);

  /// Writes the device addresses of attached members into the mirror. `values` are in the order of their
  /// offsets.
  void write_members(const LockedBlock& locked, std::span<const MemberTable::Value> values,
                     const StreamRef& stream);
  /// Writes the attached members in `range` whose values in the mirror are out of date.
  void write_stale_members(const LockedBlock& locked, const Range& range, const StreamRef& stream);

  /// Returns true if a copy of the range blocks the host even with a stream, as one of pageable memory does.
  bool copy_blocks(const BlockView& block, const Range& range) const {
    return !block.one_address() && copier_.is_pageable(block.placement.host_memory, block.host + range.begin);
  }

  /// Waits for every device that may be using the block. The block must not be locked.
  void wait_for_device_work(const BlockView& block);

  // A batch of syncs and a graph submit their copies themselves, and make these calls around each one.
  // `bounds` covers all the bytes that the copy moves.

  /// Orders `stream` after the work that conflicts with the copy.
  static void order_copy(const LockedBlock& locked, Side to, const Range& bounds, const StreamRef& stream);
  /// Tells diagnostics that a copy is about to be submitted. Returns null if they are off.
  static std::unique_ptr<BlockObserver::Copying> observe_copy(const LockedBlock& locked,
                                                              const Transfer& transfer,
                                                              const StreamRef& stream);
  /// Records a copy that has been submitted, so that later work is ordered after it.
  static void record_copy(const LockedBlock& locked, Side to, const Range& bounds, const StreamRef& stream);
  void count_bytes(Side to, std::size_t bytes) {
    bytes_to_[index_of(to)].fetch_add(bytes, std::memory_order_relaxed);
  }

  /// Returns the bytes that have been copied to that side of any block.
  std::size_t bytes_copied_to(Side side) const { return bytes_to_[index_of(side)]; }

 private:
  /// Calls `submit` while diagnostics observe it, and counts its bytes.
  template <class Submit>
  void submit_observed(const LockedBlock& locked, const Transfer& transfer, const StreamRef& stream,
                       const Submit& submit);

  Streams& streams_;
  Copier& copier_;
  MemberTable& members_;
  bool prefetches_;
  Timeline* timeline_;
  std::array<std::atomic<std::size_t>, 2> bytes_to_ = {};
};

}  // namespace twinmem::detail
