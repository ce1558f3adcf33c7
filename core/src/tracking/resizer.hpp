#pragma once

#include <atomic>
#include <cstddef>

#include "tracking/attached_members.hpp"

namespace twinmem::detail {

/// Implements `resize`. It moves both sides of a block, its tracking state and its attached members to a new
/// block, and releases the old one. The class is thread-safe.
class Resizer {
 public:
  Resizer(Streams& streams, const Registry& registry, Blocks& blocks, Copier& copier,
          const MemberTable& member_table, Residency& residency, AttachedMembers& members)
      : streams_(streams),
        registry_(registry),
        blocks_(blocks),
        copier_(copier),
        member_table_(member_table),
        residency_(residency),
        members_(members) {}

  /// Returns the new block's address. `type_alignment` is that of the elements. If the call throws, the old
  /// block is still live.
  void* resize(void* ptr, std::size_t bytes, std::size_t type_alignment, CallSite site);

  /// Sets a function that each resize calls once it has made the new block. If it throws, the resize fails.
  void set_listener(void (*listener)(const BlockView& old, const BlockView& resized)) {
    listener_ = listener;
  }

 private:
  void copy_contents(LockedBlock& from, LockedBlock& to);
  void copy_tracking_state(const LockedBlock& from, const LockedBlock& to);

  Streams& streams_;
  const Registry& registry_;
  Blocks& blocks_;
  Copier& copier_;
  const MemberTable& member_table_;
  Residency& residency_;
  AttachedMembers& members_;
  std::atomic<void (*)(const BlockView&, const BlockView&)> listener_ = nullptr;
};

}  // namespace twinmem::detail
