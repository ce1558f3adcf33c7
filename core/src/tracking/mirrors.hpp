#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <twinmem/access.hpp>

#include "blocks/blocks.hpp"
#include "tracking/attachments.hpp"
#include "tracking/eviction_order.hpp"
#include "tracking/hazards.hpp"
#include "tracking/history.hpp"
#include "tracking/operand.hpp"
#include "tracking/presences.hpp"
#include "tracking/released_ranges.hpp"
#include "tracking/residency_pin.hpp"
#include "transfer/copier.hpp"

namespace twinmem::detail {

/// What a block carries once a few bits no longer describe it.
struct Tracker final : BlockState {
  explicit Tracker(std::size_t block_bytes) : history(validity, block_bytes) {}

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  Validity validity;  ///< up to date after `history.apply()`
  History history;
  std::optional<Hazards> hazards;  ///< from its first tracked access
  std::optional<EvictionOrder::Entry> eviction_entry;
  RangeSet
      synced_by_captures;  ///< what a capture of the program's own copies at launches that twinmem cannot see
  int holds = 0;           ///< that keep an evictable mirror in place

  // For the blocks of a `Group`.
  std::map<std::size_t, std::size_t> untracked_objects;  ///< the first byte of each, by its end
  std::shared_ptr<ReleasedRanges> released;              ///< from the first hold of a range
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

/// What captured work does to a block at each replay: it accesses one side, or copies to it from the other.
struct CapturedUse {
  Target target;
  Side side;
  Access access = Access::Write;
  bool syncs = false;
  std::optional<BoxCopy> box = {};  ///< of a sync that does not cover its range
  WrittenPart written = {};         ///< of an exchange, which keeps it alive while the graph can be launched
};

/// Keeps the two sides of blocks in step. Thread-safe: each block has its own lock.
class Mirrors final : public ReleaseListener {
 public:
  Mirrors(Streams& streams, const Registry& registry, Reclaimer& reclaimer, Blocks& blocks, Copier& copier,
          bool migrates, Timeline* timeline);

  // sync.cpp
  void sync(Side to, const void* ptr, std::size_t bytes, Stream stream);
  void sync(Side to, std::span<const Region> regions, Stream stream);
  void sync(Side to, const void* ptr, std::size_t element_bytes, const Box& box, Stream stream);
  void prefetch(Side to, const void* ptr, std::size_t bytes, Stream stream);

  /// Prefetches managed ranges to any device.
  void migrate(std::span<const Region> regions, int device, Stream stream);

  // access.cpp
  AccessGuard access_device(const void* ptr, std::size_t bytes, Access access, Stream stream);
  void* access_host(const void* ptr, std::size_t bytes, Access access);
  void mark_modified(const void* ptr, std::size_t bytes, Side side);
  /// A range has a new owner, who starts on the host. It is untracked until its first tracked access.
  void start_afresh(const BlockView& block, const Range& range);
  /// A new block is tracked from now on, and its first writer is on the device.
  void start_on_device(const BlockView& block);
  bool is_current(const void* ptr, std::size_t bytes, Side side);
  void end_access(Record& record, std::uint64_t token) noexcept;
  /// Throws `InvalidPointer` if the range starts in a block and leaves it.
  Operand operand(std::string_view operation, const void* ptr, std::size_t bytes) const;
  /// Declares the library's own work on an operand: a tracked access, if the operand has had one. Otherwise
  /// nothing is copied, but a write still counts. Without a stream, the work is over before the lease ends.
  AccessGuard touch(const Operand& operand, Access access, const StreamRef& stream);
  void touch(std::span<const Operand> operands, Access access, const StreamRef& stream,
             std::vector<AccessGuard>& leases);
  /// Completes a `Write` once its work has been submitted. Until then, a failure leaves the old data current.
  void wrote(const Operand& operand);
  /// Both sides of the range hold the same values, as after a sync. It is no tracked access.
  void note_equal(const Target& part);

  /// Gives the mirror's first byte and keeps it from eviction, without syncing anything.
  AccessGuard hold_mirror(const BlockView& block);

  // eviction.cpp
  std::unique_ptr<ResidencyPin> hold(const BlockView& block);
  /// This hold is also out of place once a `Group` has released an object in the range.
  std::unique_ptr<ResidencyPin> hold(const Target& part);

  // in_graph.cpp
  /// In place of `touch` and `wrote`, before work is put on a stream that is being captured. Outside a
  /// `Graph` nobody keeps books at a replay, so there it throws `Error` for a tracked block.
  void note_captured(std::string_view operation, const CapturedUse& use);

  // members.cpp
  void attach(const void* address);
  void detach(const void* address);
  void before_release(const BlockView& block) noexcept override;
  /// For an owner that releases one object of a block.
  void before_release(const BlockView& block, const Range& range) noexcept;
  /// For an owner that is about to release several blocks, whose members may point into each other.
  void detach_all_in(const BlockView& block) noexcept {
    if (attachments_.any()) attachments_.remove_all_in({block, {0, block.bytes}});
  }
  const Attachments& attachments() const { return attachments_; }

  // presences.cpp
  void make_present(const void* ptr, const Directives& directives);
  /// For a new block, or null, whose options ask for that. If it fails, the block is released.
  void* present_or_released(void* made, const AllocOptions& options);

  // resize.cpp
  void* resize(void* ptr, std::size_t bytes, std::size_t type_alignment, CallSite site);

  // mirrors.cpp
  /// The block has both sides, or will.
  Target resolve(std::string_view operation, const void* ptr, std::size_t bytes) const;
  void add_counts(Stats& stats) const;

 private:
  class Held;
  class Hold;
  class InGraph;

  [[noreturn]] void refuse_target(BlockView block, std::string_view operation, const void* ptr,
                                  std::size_t bytes) const;
  Target resolve_in(const BlockView& block, std::string_view operation, const void* ptr,
                    std::size_t bytes) const;
  bool note_work(const BlockView& block, const StreamRef& stream) const;
  void wait_for_earlier_work(const BlockView& block);
  /// Waits if a sync of the block blocks, as one does with no stream or with pageable memory, and then throws
  /// if the results are wrong. The copy would wait for its stream anyway, but with the block's lock held.
  void wait_if_blocking(const BlockView& block, const StreamRef& stream);
  Tracker& tracker(Held& held) const;
  /// From now on the block is tracked, except for a `Group`'s objects outside `range`.
  Hazards& track(Held& held, const Range& range) const;
  Hazards& start_tracking(Held& held, const Range& range) const;
  void give_mirror(Held& held);

  // A transfer is `before`, the copy, and `after`; `bounds` holds all that it moves.
  static void before(Held& held, Side to, const Range& bounds, const StreamRef& stream);
  void after(Held& held, Side to, const Range& bounds, std::size_t bytes, const StreamRef& stream);
  template <class Submit>
  void announced(Held& held, const Transfer& transfer, const StreamRef& stream, const Submit& submit);
  void transfer(Held& held, Side to, std::span<const Range> ranges, const StreamRef& stream);
  void refresh(Held& held, Side to, const Range& range, const StreamRef& stream);
  void mark_synced(Held& held, const Range& range) const;
  void mark_synced(Held& held, const BoxCopy& box) const;
  void mark_synced(Held& held, const CapturedUse& sync) const;
  static void keep_open_writes_stale(Held& held, const Range& range);

  bool prepare_sync(Held& held, Side to, const Range& bounds, const StreamRef& stream);
  void sync_target(Side to, const Target& target, const StreamRef& stream);
  void sync_captured(Side to, const Target& target, const BoxCopy* box, NativeStream stream);

  void after_replay(const CapturedUse& use, const StreamRef& stream);

  void refuse_dropping_values(Held& held, Side side, const Range& range) const;
  void wait_ahead(Held& held, Side side, const Range& range, Access access, const StreamRef& stream);
  void begin_access(Held& held, Side side, const Range& range, Access access, const StreamRef& stream);
  /// For twinmem's own work. It copies only to a range that is tracked.
  void begin_own_access(Held& held, Side side, const Range& range, Access access, const StreamRef& stream);
  /// Counts one of twinmem's own writes, whether the range is tracked or not.
  void note_write(Held& held, Side side, const Range& range, const WrittenPart& written);
  AccessGuard touch(Held& held, const Operand& operand, Access access, const StreamRef& stream);
  static AccessGuard open_lease(Held& held, Side side, const Range& range, Access access,
                                const StreamRef& stream);

  bool evict_one(int device);
  void evict(Held& held);
  /// Gives the block a mirror that stays, and updates `block`. Every record is unlocked.
  std::unique_ptr<ResidencyPin> hold_with_mirror(BlockView& block);
  void move_contents(Held& from, Held& to);

  // Those that are given no `Held` need every record to be unlocked.
  std::string describe(const Member& member) const;
  Member member_at(std::string_view operation, const void* address) const;
  void refuse_captured_syncs(const Member& member) const;
  Member aimed(std::string_view operation, Member member, std::byte* value);
  /// Before a range goes to the device: takes up what the host has assigned to its members.
  void follow_members(std::string_view operation, Side to, const Target& part) {
    if (attachments_.any() && to == Side::Device) [[unlikely]] {
      follow_outdated_members(operation, part);
    }
  }
  /// Follows the members before twinmem's own read of the device side, if that read is a tracked access.
  void follow_members_for_read(std::string_view operation, Side side, Access access, const Target& part);
  void follow_outdated_members(std::string_view operation, const Target& part);
  void write_member(const Member& member, std::byte* on_device);
  void write_members(Held& held, std::span<const Attachments::Value> values, const StreamRef& stream);
  void write_missing_members(Held& held, const Range& range, const StreamRef& stream);
  void rewrite_members(Held& held, const Range& range, const StreamRef& stream);
  void release_members(const Target& part) noexcept;
  void write_members(std::span<const Member> members);
  /// Throws `InvalidPointer` if one would point beyond the new end.
  std::vector<Attachments::Dependent> dependents_of_resize(const BlockView& block, std::size_t bytes);
  void move_members(const BlockView& from, const BlockView& to,
                    std::span<const Attachments::Dependent> dependents);

  Streams& streams_;
  Backend& backend_;
  const Registry& registry_;
  Blocks& blocks_;
  Copier& copier_;
  bool discrete_;
  bool migrates_;
  Timeline* timeline_;
  EvictionOrder eviction_order_;
  Attachments attachments_;
  Presences presences_;
  std::array<std::atomic<std::size_t>, 2> bytes_to_ = {};
  std::atomic<std::size_t> evictions_ = 0;
};

}  // namespace twinmem::detail
