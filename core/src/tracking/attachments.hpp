#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "base/locks.hpp"
#include "tracking/block_hold.hpp"
#include "tracking/operand.hpp"

namespace twinmem::detail {

/// A pointer inside one block, its holder, that points into another, its target.
struct Member {
  BlockView holder;
  std::size_t offset = 0;
  BlockView target;
  std::byte* on_host = nullptr;  ///< its value there, when it was last looked at
  std::byte* on_device = nullptr;
  /// Of the target. The last copy locks the target as it ends, so it must end with no record locked.
  std::shared_ptr<BlockHold> hold;
  /// What it pointed at has been released, though the block may live on, as a group's does.
  bool dangles = false;

  std::byte* address() const { return holder.host + offset; }
  Range range() const { return {offset, offset + sizeof(void*)}; }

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

  /// One load, for the paths of programs that attach nothing.
  bool any() const noexcept { return any_.load(std::memory_order_relaxed); }

  /// Enters it in place of any at its address. It counts as missing from the mirror.
  void put(Member member);
  /// False if none is there.
  bool remove(const std::byte* address) noexcept;
  void remove_all_in(const Target& part) noexcept;
  void note_dangling(const std::byte* address) noexcept;

  std::vector<Member> members_in(const Target& part) const;
  std::vector<Member> members_pointing_into(const Target& part) const;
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
  };
  using Entries = std::map<const std::byte*, Entry>;

  std::ranges::subrange<Entries::const_iterator> entries_in(const Target& part) const noexcept;
  Entries::node_type extract(Entries::const_iterator entry) noexcept;

  mutable Mutex<LockRank::Attachments> mutex_;
  std::atomic<bool> any_ = false;
  Entries entries_;
  std::multiset<std::pair<const Record*, const std::byte*>> by_target_;
};

}  // namespace twinmem::detail
