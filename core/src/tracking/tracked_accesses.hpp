#pragma once

#include <cstddef>
#include <cstdint>

#include <twinmem/access.hpp>
#include <twinmem/export.hpp>

#include "tracking/attached_members.hpp"

namespace twinmem::detail {

/// Runs tracked accesses. An access copies the bytes that are stale on its side, waits for the work that
/// conflicts with it, and records which side it writes. The class is thread-safe.
class TrackedAccesses {
 public:
  TrackedAccesses(Streams& streams, const Blocks& blocks, const RangeLookup& lookup,
                  MemberTable& member_table, MirrorCopier& mirror_copier, Residency& residency,
                  AttachedMembers& members)
      : streams_(streams),
        blocks_(blocks),
        lookup_(lookup),
        member_table_(member_table),
        mirror_copier_(mirror_copier),
        residency_(residency),
        members_(members),
        discrete_(streams.backend().traits().discrete) {}

  // These implement the public calls of the same names.
  AccessGuard on_device(const void* ptr, std::size_t bytes, Access access, Stream stream);
  void* on_host(const void* ptr, std::size_t bytes, Access access);
  void mark_modified(const void* ptr, std::size_t bytes, Side side);
  bool is_current(const void* ptr, std::size_t bytes, Side side) const;

  /// Makes the new block at `ptr` tracked, with its only current copy on the device.
  TWINMEM_EXPORT void start_on_device(const void* ptr);
  /// Records that a `Group` has placed a new object in the range. The object starts on the host, and is
  /// untracked until its own first tracked access.
  static void add_group_object(const BlockRange& object);
  /// Records that a `Group` is releasing an object, so that residency pins on its range report that.
  static void remove_group_object(const BlockRange& object) noexcept;

  // `ScopedAccess` and the launch of a `Graph` are made of the following steps.

  /// Makes the range tracked, copies its stale bytes unless `access` is `Write`, and orders `stream` after
  /// the work that conflicts. It may unlock the block while it waits.
  void prepare(LockedBlock& locked, Side side, const Range& range, Access access, const StreamRef& stream);
  /// Calls `prepare` if the range is tracked. Otherwise it copies nothing, and only orders `stream`.
  void prepare_if_tracked(LockedBlock& locked, Side side, const Range& range, Access access,
                          const StreamRef& stream);
  /// Records a write by twinmem's own work, whether the range is tracked or not.
  void record_write(const LockedBlock& locked, Side side, const Range& range, const WrittenPart& written);
  /// Opens an access to a tracked block, which pins its mirror and covers the work that is put on `stream`.
  /// The guard locks the block when it closes the access, so it must outlive `locked`.
  static AccessGuard open(const LockedBlock& locked, Side side, const Range& range, Access access,
                          const StreamRef& stream);
  static void close(Record& record, std::uint64_t token) noexcept;

 private:
  void wait_unlocked_for_conflicts(LockedBlock& locked, Side side, const Range& range, Access access,
                                   const StreamRef& stream);
  void refuse_dropping_values(const LockedBlock& locked, Side side, const Range& range) const;

  Streams& streams_;
  const Blocks& blocks_;
  const RangeLookup& lookup_;
  MemberTable& member_table_;
  MirrorCopier& mirror_copier_;
  Residency& residency_;
  AttachedMembers& members_;
  bool discrete_;
};

}  // namespace twinmem::detail
