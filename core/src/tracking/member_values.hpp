#pragma once

#include <vector>

#include "blocks/blocks.hpp"
#include "tracking/attachments.hpp"
#include "transfer/copier.hpp"

namespace twinmem::detail {

/// The values that one captured upload gives to a mirror's attached members. They lie in device memory of
/// their own, from which the graph copies them, so a launch can change them.
class MemberValues {
 public:
  /// Captures the copies to the members at `offsets` of `holder`'s mirror.
  MemberValues(Blocks& blocks, Streams& streams, const BlockView& holder,
               std::span<const std::size_t> offsets, NativeStream captured);
  MemberValues(const MemberValues&) = delete;
  MemberValues& operator=(const MemberValues&) = delete;
  ~MemberValues() { release(); }

  /// Call before each launch, with a value for each member.
  void set(std::span<const Attachments::Value> values, Copier& copier, const StreamRef& stream);
  /// Call after each launch.
  void launched(const StreamRef& stream) { last_use_.record(streams_, stream); }

 private:
  void release() noexcept;

  Blocks& blocks_;
  Streams& streams_;
  BlockView table_;
  std::vector<std::byte*> values_;  // what `table_` holds now
  SyncPoint last_use_;
};

}  // namespace twinmem::detail
