#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include <twinmem/error.hpp>

#include "base/released_ranges.hpp"
#include "registry/observer.hpp"
#include "tracking/eviction_order.hpp"
#include "tracking/hazards.hpp"
#include "tracking/pending_changes.hpp"
#include "transfer/copier.hpp"

namespace twinmem::detail {

/// Holds what tracking knows about one block. A block that is only ever synced as a whole needs none, since
/// `Record::uploaded` describes it. The record's lock guards every member.
struct TrackingState final : BlockState {
  explicit TrackingState(std::size_t block_bytes) : pending_changes(validity, block_bytes) {}

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  Validity validity;  ///< It is up to date after `pending_changes.apply()`.
  PendingChanges pending_changes;
  std::optional<Hazards> hazards;                      ///< It is set by the block's first tracked access.
  std::optional<EvictionOrder::Entry> eviction_entry;  ///< It is set while an evictable mirror has memory.
  /// Counts the residency pins and the open accesses. The mirror can be evicted only while it is zero.
  int pins = 0;
  /// A graph that the program captured itself copies these bytes, at launches that twinmem cannot see.
  RangeSet synced_by_captures;

  // Only the blocks of a `Group` use these two.
  std::map<std::size_t, std::size_t> untracked_objects;  ///< It maps an object's end to its first byte.
  std::shared_ptr<ReleasedRanges> released_objects;  ///< It is made by the first residency pin on a range.
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

/// Holds the lock of a block's registry record, and gives access to the block's `TrackingState`. The block
/// stays live and keeps its mirror for as long as the lock is held.
class LockedBlock {
 public:
  /// Throws `InvalidPointer` if the block has been released since it was looked up.
  explicit LockedBlock(const BlockView& seen) : lock_(seen.record->lock), block(seen) { revalidate(); }
  /// Locks whichever block the record describes by now. `block` is empty if the record is unused.
  explicit LockedBlock(Record& record) noexcept : lock_(record.lock), block(record.view()) {}
  LockedBlock(const BlockView& locked, std::adopt_lock_t /*tag*/)
      : lock_(locked.record->lock, std::adopt_lock), block(locked) {}

  LockedBlock(const LockedBlock&) = delete;
  LockedBlock& operator=(const LockedBlock&) = delete;

  /// Calls `wait` with the record unlocked, so that threads which use other parts of the block can go on.
  /// Throws `InvalidPointer` if the block has been released meanwhile.
  template <class Wait>
  void wait_unlocked(const Wait& wait) {
    {
      const Unlocked unlocked(lock_);
      wait();
    }
    revalidate();
  }

  Record& record() const { return *block.record; }
  Range whole() const { return {0, block.bytes}; }
  std::byte* address(Side side) const { return side == Side::Host ? block.host : block.device; }
  CopyPath path_to(Side to) const { return {to, block.placement.host_memory, block.placement.device_id}; }
  Copy copy_to(Side to, const Range& range) const {
    return {address(to) + range.begin, address(other(to)) + range.begin, range.size()};
  }
  /// Describes a use for `Hazards`. The two sides of a block with one address count as the same memory.
  Use use(Side side, const Range& range, bool writes) const {
    return {block.one_address() ? Side::Device : side, range, writes};
  }

  /// Returns null if the block has not needed a state yet.
  TrackingState* state() const {
    return static_cast<TrackingState*>(record().state.get());  // NOLINT(*-static-cast-downcast)
  }
  TrackingState& ensure_state() const;
  /// Returns null until the block's first tracked access.
  Hazards* hazards() const {
    TrackingState* const tracking = state();
    return tracking != nullptr && tracking->hazards ? &*tracking->hazards : nullptr;
  }
  /// Returns check mode's state of the block. It is null outside check mode, and after the block's release.
  BlockChecks* checks() const {
    if (!block) return nullptr;
    const BlockObserver* const observer = record().observer.load(std::memory_order_acquire);
    return observer == nullptr || record().version.load() != block.version ? nullptr : observer->checks();
  }
  /// Returns null unless check mode compares the block's sides.
  std::shared_ptr<SyncObserver> checked_syncs() const {
    BlockChecks* const checked = checks();
    return checked == nullptr ? nullptr : checked->syncs();
  }

  /// Returns true if the range has had a tracked access. Only then does twinmem's own work copy stale bytes.
  bool is_tracked(const Range& range) const {
    if (hazards() == nullptr) return false;
    const auto& objects = state()->untracked_objects;
    const auto next = objects.upper_bound(range.begin);
    return next == objects.end() || next->second >= range.end;
  }
  /// Makes the block tracked, and brings its `Validity` up to date. A `Group`'s objects that lie outside
  /// `range` stay untracked.
  Hazards& ensure_tracked(Streams& streams, const Range& range) const {
    TrackingState* const tracking = state();
    if (tracking != nullptr && tracking->hazards && tracking->pending_changes.empty() &&
        tracking->untracked_objects.empty()) [[likely]] {
      return *tracking->hazards;
    }
    return start_tracking(streams, range);
  }

  /// Records that both sides of the range hold the same values. That does not make the block tracked.
  void mark_synced(const Range& range) const;
  void mark_synced(const BoxCopy& box) const;
  /// Records that any stream may be using the block, as it may after a transfer has failed halfway.
  void assume_work_on_any_stream() const noexcept {
    record().note_work_on(any_stream);
    if (hazards() != nullptr) hazards()->record_unknown_work(any_stream);
  }

  /// Adds `change` to the count that keeps the mirror from eviction. The block must have a state.
  void add_pins(int change) const noexcept {
    state()->pins += change;
    mark_recently_used();
  }
  /// Makes an evictable mirror the last to be evicted.
  void mark_recently_used() const noexcept {
    TrackingState* const tracking = state();
    if (tracking != nullptr && tracking->eviction_entry)
      tracking->eviction_entry->mark_recently_used(tracking->pins != 0);
  }

 private:
  void revalidate() {
    if (record().version.load(std::memory_order_acquire) != block.version) {
      throw InvalidPointer("twinmem: a block was released by one thread while another was using it");
    }
    block.device = record().device.load(std::memory_order_acquire);
  }
  Hazards& start_tracking(Streams& streams, const Range& range) const;
  void keep_open_writes_stale(const Range& range) const;

  CriticalSection section_;
  std::unique_lock<SpinLock<LockRank::Record>> lock_;

 public:
  BlockView block;  // NOLINT(*-non-private-member-variables-in-classes)
};

}  // namespace twinmem::detail
