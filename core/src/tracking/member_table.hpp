#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "base/locks.hpp"
#include "registry/record.hpp"
#include "tracking/operand.hpp"
#include "tracking/residency_pin.hpp"

namespace twinmem::detail {

/// An attached member is a pointer that lies inside one block, its holder, and points into another block,
/// its target.
struct Member {
  BlockView holder;
  std::size_t offset = 0;
  /// The target is empty if the host has reassigned the member, and its old target has been released since.
  BlockView target = {};
  std::byte* on_host = nullptr;    ///< It is the host's value when twinmem last read it.
  std::byte* on_device = nullptr;  ///< It is the value that the mirror should hold.
  /// The last copy of this pin locks the target, so it must be destroyed with no record locked.
  std::shared_ptr<ResidencyPin> target_pin = {};
  /// The memory that the member pointed at has been released. A `Group`'s block may still be live then.
  bool dangles = false;

  std::byte* address() const { return holder.host + offset; }
  Range range() const { return {offset, offset + sizeof(void*)}; }

  /// Returns true if `value` is still the address of a target that has been released. Another block may be
  /// at that address by now, but nothing shows that the program means that block.
  bool dangles_with(const std::byte* value) const {
    return target && value == on_host && (dangles || !is_live(target));
  }
  /// Returns the member with no target, so that the next upload looks for one.
  Member without_target() const { return {.holder = holder, .offset = offset}; }

  /// Reads the pointer on the host.
  std::byte* value() const noexcept;
  void set_value(std::byte* value) const noexcept;
};

/// Lists the attached members, by address and by target. A member counts as inside a range that covers any of
/// its bytes. The class is thread-safe.
class MemberTable {
 public:
  /// Gives the pointer that a holder's mirror should have at an offset.
  struct Value {
    std::size_t offset;
    std::byte* pointer;
  };

  /// Describes a member that points into a range which is being released or resized.
  struct Referrer {
    Member member;
    std::byte* value;  ///< It is the member's current value on the host.
    bool
        points_there;  ///< It is false if the host has reassigned it, and only the mirror still points there.
  };
  /// twinmem cannot see the host assign to a member, so only a scan of all members finds every referrer. A
  /// scan is cheap if there are at most 256 members, and none is in managed memory.
  enum class Scan : std::uint8_t { Always, IfCheap };

  /// Costs one load, so that programs which attach nothing keep their fast paths.
  bool any() const noexcept { return any_.load(std::memory_order_relaxed); }

  /// Stores the member, and marks its value in the mirror as stale.
  void insert_or_assign(Member member) { store(std::move(member), IfAbsent::Insert); }
  /// Replaces the member's entry and marks it as stale, unless another thread has detached the member.
  void update(Member member) { store(std::move(member), IfAbsent::Ignore); }
  void remove(const std::byte* address) noexcept;
  void remove_all_in(const BlockRange& part) noexcept;

  std::vector<Member> members_in(const BlockRange& part) const;
  std::vector<Referrer> referrers_of(const BlockRange& part, Scan scan) const;
  std::vector<Member> reassigned_or_dangling_in(const BlockRange& part) const;

  // The following calls copy no `Member`, and so may be made with a record locked.
  bool any_in(const BlockRange& part) const { return any() && !offsets_in(part, 1).empty(); }
  std::vector<std::size_t> offsets_in(const BlockRange& part, std::size_t most = max_bytes) const;
  /// Returns `ranges`, which must be in order, with the members' bytes cut out.
  std::vector<Range> without_members(const BlockView& holder, std::span<const Range> ranges) const;
  /// Records that the mirror's copies of the members in `part` must be written again.
  void mark_stale(const BlockRange& part) noexcept;
  /// Returns the values of the stale members in `part`, and marks them as current.
  std::vector<Value> take_stale(const BlockRange& part);

 private:
  struct Entry {
    Member member;
    mutable bool stale = true;
    std::size_t position = 0;  // This is the member's index in `addresses_`.
  };
  using Entries = std::map<const std::byte*, Entry>;
  /// Holds the target's record, the offset in the target, and the member's address.
  using TargetKey = std::tuple<const Record*, std::size_t, const std::byte*>;
  enum class IfAbsent : std::uint8_t { Insert, Ignore };

  static std::optional<TargetKey> target_key_of(const Member& member) noexcept;
  std::ranges::subrange<Entries::const_iterator> entries_in(const BlockRange& part) const noexcept;
  void store(Member member, IfAbsent if_absent);
  Entries::node_type extract(Entries::const_iterator entry) noexcept;

  mutable Mutex<LockRank::Attachments> mutex_;
  std::atomic<bool> any_ = false;
  Entries entries_;
  std::set<TargetKey> by_target_;            // It has the members whose targets are live.
  std::vector<const std::byte*> addresses_;  // It lists all members in no order, for a quick scan.
  std::size_t managed_members_ = 0;          // Reading such a member would migrate its page to the host.
};

}  // namespace twinmem::detail
