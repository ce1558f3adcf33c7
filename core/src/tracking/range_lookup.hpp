#pragma once

#include <cstddef>
#include <string_view>

#include <twinmem/export.hpp>

#include "blocks/blocks.hpp"
#include "tracking/operand.hpp"

namespace twinmem::detail {

/// Finds the block and the side of a range that a user has passed, and explains why a bad range is refused.
/// `operation` names the user's call in the error message. The class is thread-safe.
class RangeLookup {
 public:
  RangeLookup(Streams& streams, const Registry& registry, const Blocks& blocks)
      : streams_(streams),
        registry_(registry),
        blocks_(blocks),
        discrete_(streams.backend().traits().discrete) {}

  /// Throws `InvalidPointer` unless the range lies in a block that has both sides, or can get a mirror.
  BlockRange mirrored_range(std::string_view operation, const void* ptr, std::size_t bytes) const;
  /// Describes any memory, in a block or not. Throws `InvalidPointer` if the range starts in a block and runs
  /// past its end.
  TWINMEM_EXPORT Operand operand(std::string_view operation, const void* ptr, std::size_t bytes) const;

 private:
  Range range_in(const BlockView& block, std::string_view operation, const void* ptr,
                 std::size_t bytes) const;
  [[noreturn]] void refuse(BlockView block, std::string_view operation, const void* ptr,
                           std::size_t bytes) const;

  Streams& streams_;
  const Registry& registry_;
  const Blocks& blocks_;
  bool discrete_;
};

}  // namespace twinmem::detail
