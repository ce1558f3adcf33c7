#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/box.hpp"
#include "base/range.hpp"
#include "registry/block_view.hpp"

namespace twinmem::detail {

/// A checked range of a block.
struct Target {
  BlockView block;
  Range range;
};

/// The bytes of a field that an exchange or a message changes, as offsets from the field's base. It is made
/// with `std::make_shared`, and is not changed once it is in use.
struct WrittenBytes : std::enable_shared_from_this<WrittenBytes> {
  std::vector<std::pair<Place, Shape>> boxes;
  std::shared_ptr<const void> row_lists;  ///< keeps the boxes' lists alive, in host memory
  std::vector<Range> arrays;              ///< the field's, in order; none if any of them has gaps
  std::weak_ptr<const void> owner;        ///< expires when no later operation will write these boxes

  bool empty() const { return boxes.empty() && arrays.empty(); }

  // The boxes' rows, which tracking works out when it first needs them.
  mutable std::mutex mutex;
  mutable std::optional<std::vector<Range>> rows;
};

/// What an operation changes in one array of a field.
struct WrittenPart {
  const WrittenBytes* bytes = nullptr;  ///< null if it may change every byte of the array
  std::size_t array_offset = 0;         ///< from the field's base

  bool operator==(const WrittenPart&) const = default;
};

/// Memory that one of the library's operations reads or writes, twinmem's or not. The address says the side.
struct Operand {
  std::byte* data = nullptr;
  Side side = Side::Host;
  HostMemory host_memory = HostMemory::Unknown;
  int device = 0;
  Target target = {};  ///< its block is empty for foreign memory
  WrittenPart written = {};

  /// Kernels take it for device memory, but the driver copies it as pageable memory, ahead of the stream.
  bool in_system_memory() const { return target.block && target.block.placement.kind == AllocKind::System; }
};

}  // namespace twinmem::detail
