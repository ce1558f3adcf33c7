#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tracking/range_lookup.hpp"
#include "tracking/residency.hpp"

namespace twinmem::detail {

/// Keeps attached members, which are pointers inside blocks, pointing at their own side of their targets.
///
/// A sync copies around an attached member, so it never overwrites the host's value. The mirror's value is
/// written from the `MemberTable`. The class is thread-safe, and no record may be locked around its calls.
class AttachedMembers final : public ReleaseListener {
 public:
  AttachedMembers(Streams& streams, const Registry& registry, Blocks& blocks, const RangeLookup& lookup,
                  MemberTable& table, MirrorCopier& mirror_copier, Residency& residency)
      : streams_(streams),
        registry_(registry),
        blocks_(blocks),
        lookup_(lookup),
        table_(table),
        mirror_copier_(mirror_copier),
        residency_(residency) {}

  void attach(const void* address);
  void detach(const void* address);

  /// Call this before a copy of `part` to side `to`. For an upload, it finds the new targets of the members
  /// that the host has reassigned. Throws `InvalidPointer` if a member dangles.
  void update_before_copy(std::string_view operation, Side to, const BlockRange& part) {
    if (table_.any() && to == Side::Device) [[unlikely]] {
      update_reassigned(operation, part);
    }
  }
  /// Call this before twinmem's own work on `part`. It updates the members only for a read of a tracked range
  /// on the device, since no other work uploads anything.
  void update_before_own_access(std::string_view operation, Side side, Access access,
                                const BlockRange& part) {
    if (side == Side::Device && access != Access::Write && table_.any_in(part) &&
        LockedBlock(part.block).is_tracked(part.range)) [[unlikely]] {
      update_reassigned(operation, part);
    }
  }

  /// Detaches the members in `part`, and warns of members that still point into it.
  void before_release(const BlockRange& part) noexcept;
  void before_release(const BlockView& block) noexcept override { before_release({block, {0, block.bytes}}); }

  /// Returns the members that point into a block which is about to be resized to `bytes`. Throws
  /// `InvalidPointer` if one would point beyond the new end.
  std::vector<MemberTable::Referrer> find_referrers_for_resize(const BlockView& block, std::size_t bytes);
  /// Moves the members that lie in `from` to `to`, and points the `referrers` at `to`. All device work must
  /// have finished.
  void move_after_resize(const BlockView& from, const BlockView& to,
                         std::span<const MemberTable::Referrer> referrers);

 private:
  std::string describe(const Member& member) const;
  Member member_at(std::string_view operation, const void* address) const;
  /// Returns the member with the block that `value` points into as its target. It pins that block, and gives
  /// it a mirror.
  Member with_target(std::string_view operation, Member member, std::byte* value);
  void refuse_if_synced_by_capture(const Member& member) const;
  void update_reassigned(std::string_view operation, const BlockRange& part);
  /// Waits for the device, writes `value` into the mirror's copy of the member, and waits for that write.
  void write_to_mirror(const Member& member, std::byte* value);
  /// Writes the members' device addresses with one copy for each block that holds some, and waits for them.
  void write_to_mirrors(std::span<const Member> members);

  Streams& streams_;
  const Registry& registry_;
  Blocks& blocks_;
  const RangeLookup& lookup_;
  MemberTable& table_;
  MirrorCopier& mirror_copier_;
  Residency& residency_;
};

}  // namespace twinmem::detail
