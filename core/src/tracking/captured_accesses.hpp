#pragma once

#include <optional>
#include <string_view>

#include "base/naming.hpp"
#include "tracking/tracked_accesses.hpp"

namespace twinmem::detail {

/// Says what captured work does to a block at each launch. It either accesses one side, or syncs that side
/// from the other.
struct CapturedAccess {
  BlockRange part;
  Side side;
  Access access = Access::Write;
  bool is_sync = false;
  std::optional<BoxCopy> box = {};  ///< It is set for a sync that copies only a box of its range.
  WrittenPart written = {};         ///< It is kept alive by its exchange while the graph can be launched.
  CallSite site = current_site;     ///< While diagnostics are on, it is the line that the graph has recorded.
};

/// Tracks twinmem's own work on blocks when that work is captured. Capturing changes no block, so a `Graph`
/// stores each access, and updates the block's tracking state at every launch. The class is thread-safe.
class CapturedAccesses {
 public:
  CapturedAccesses(Streams& streams, Blocks& blocks, Copier& copier, MemberTable& member_table,
                   MirrorCopier& mirror_copier, Residency& residency, AttachedMembers& members,
                   TrackedAccesses& accesses)
      : streams_(streams),
        blocks_(blocks),
        copier_(copier),
        member_table_(member_table),
        mirror_copier_(mirror_copier),
        residency_(residency),
        members_(members),
        accesses_(accesses) {}

  /// Call this before the work is put on the stream that is being captured. twinmem cannot see the launches
  /// of a graph that the program captures itself, so there it throws `Error` for a tracked block.
  void add(std::string_view operation, const CapturedAccess& access);

 private:
  class OfGraph;

  Streams& streams_;
  Blocks& blocks_;
  Copier& copier_;
  MemberTable& member_table_;
  MirrorCopier& mirror_copier_;
  Residency& residency_;
  AttachedMembers& members_;
  TrackedAccesses& accesses_;
};

}  // namespace twinmem::detail
