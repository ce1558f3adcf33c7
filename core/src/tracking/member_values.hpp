#pragma once

#include <vector>

#include "blocks/blocks.hpp"
#include "tracking/member_table.hpp"
#include "transfer/copier.hpp"

namespace twinmem::detail {

/// Holds the values that one captured upload writes into a mirror's attached members. The graph copies them
/// from a separate device buffer, so they can change between launches.
class MemberValues {
 public:
  /// Captures the copies to the members at `offsets` of `holder`'s mirror.
  MemberValues(Blocks& blocks, Streams& streams, const BlockView& holder,
               std::span<const std::size_t> offsets, NativeStream captured);
  MemberValues(const MemberValues&) = delete;
  MemberValues& operator=(const MemberValues&) = delete;
  ~MemberValues() { release(); }

  /// Call before each launch, with a value for each member.
  void set(std::span<const MemberTable::Value> values, Copier& copier, const StreamRef& stream);
  /// Call after each launch.
  void record_use(const StreamRef& stream) { last_use_.record(streams_, stream); }

 private:
  void release() noexcept;

  Blocks& blocks_;
  Streams& streams_;
  BlockView table_;
  std::vector<std::byte*> values_;  // `table_` holds these values.
  SyncPoint last_use_;
};

}  // namespace twinmem::detail
