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

/// A pointer inside one block, its holder, that points into another, its target.
struct Member {
  BlockView holder;
  std::size_t offset = 0;
  BlockView target;  ///< empty if the host has pointed it elsewhere, and its last target has gone since
  std::byte* on_host = nullptr;  ///< its value there, when it was last looked at
  std::byte* on_device = nullptr;
  /// Of the target. The last copy locks the target as it ends, so it must end with no record locked.
  std::shared_ptr<ResidencyPin> hold;
  /// What it pointed at has been released, though the block may live on, as a group's does.
  bool dangles = false;

  std::byte* address() const { return holder.host + offset; }
  Range range() const { return {offset, offset + sizeof(void*)}; }

  /// Whether the host still holds the value that it had when the target was released. Another block may be at
  /// that address by now, but nothing says that the program means it.
  bool dangles_with(const std::byte* value) const {
    return target && value == on_host && (dangles || !is_live(target));
  }
  /// The same member with no target, so that the next upload looks for one.
  Member without_target() const { return {.holder = holder, .offset = offset, .target = {}, .hold = {}}; }

  /// What the host's copy holds now.
  std::byte* value() const noexcept;
  void set_value(std::byte* value) const noexcept;
};

/// The table of attached members. Thread-safe. Its questions count a member that a range only partly covers.
class Attachments {
 public:
  /// What a holder's mirror should hold at an offset.
  struct Value {
    std::size_t offset;
    std::byte* pointer;
  };

  /// A member that the release or resize of a range concerns.
  struct Dependent {
    Member member;
    std::byte* value;   ///< on the host
    bool points_there;  ///< otherwise it did when it was last looked at, and the mirror's copy still does
  };
  /// The host assigns to members unseen, so only reading all of them finds every one that points into a
  /// range.
  enum class Search : std::uint8_t { All, AllIfFew };

  /// One load, for the paths of programs that attach nothing.
  bool any() const noexcept { return any_.load(std::memory_order_relaxed); }

  /// Enters it in place of any at its address. It counts as missing from the mirror.
  void put(Member member);
  /// False if none is there.
  bool remove(const std::byte* address) noexcept;
  void remove_all_in(const Target& part) noexcept;
  /// As `put`, unless another thread has detached it meanwhile.
  void update(Member member);

  std::vector<Member> members_in(const Target& part) const;
  std::vector<Dependent> dependents_of(const Target& part, Search search) const;
  /// Those that the host has pointed elsewhere, or whose target has gone.
  std::vector<Member> outdated_in(const Target& part) const;

  // These may be called with a record locked.
  bool any_in(const Target& part) const { return any() && !offsets_in(part, 1).empty(); }
  std::vector<std::size_t> offsets_in(const Target& part, std::size_t most = max_bytes) const;
  /// What is left of `ranges`, which are in order, without the members.
  std::vector<Range> around_members(const BlockView& holder, std::span<const Range> ranges) const;
  void note_missing(const Target& part) noexcept;
  /// The values that the mirror lacks. It is taken to have them from now on.
  std::vector<Value> take_missing(const Target& part);

 private:
  struct Entry {
    Member member;
    mutable bool missing = true;
    std::size_t position = 0;  // in `addresses_`
  };
  using Entries = std::map<const std::byte*, Entry>;

  std::ranges::subrange<Entries::const_iterator> entries_in(const Target& part) const noexcept;
  /// The target's record, the offset in it, and the member's address.
  using Link = std::tuple<const Record*, std::size_t, const std::byte*>;

  static std::optional<Link> link_of(const Member& member) noexcept;
  void enter(Member member, bool only_if_there);
  Entries::node_type extract(Entries::const_iterator entry) noexcept;

  mutable Mutex<LockRank::Attachments> mutex_;
  std::atomic<bool> any_ = false;
  Entries entries_;
  std::set<Link> by_target_;                 // of those with a live target
  std::vector<const std::byte*> addresses_;  // in no order, to read them all quickly
  std::size_t migrating_ = 0;                // members in pages that a read would take from the device
};

}  // namespace twinmem::detail
