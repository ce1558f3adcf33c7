#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <twinmem/access.hpp>

#include "base/box.hpp"
#include "base/range.hpp"
#include "registry/record.hpp"

namespace twinmem::detail {

/// Gives a range of bytes that is known to lie inside its block.
struct BlockRange {
  BlockView block;
  Range range;
};

/// Lists the bytes of a field that an exchange or a message changes, as offsets from the field's base. It is
/// made with `std::make_shared`, and is not changed once it is in use.
struct WrittenBytes : std::enable_shared_from_this<WrittenBytes> {
  std::vector<std::pair<Place, Shape>> boxes;
  std::shared_ptr<const void> row_lists;  ///< It keeps the boxes' lists alive, in host memory.
  std::vector<Range> arrays;        ///< It lists the field's arrays in order, unless one of them has gaps.
  std::weak_ptr<const void> owner;  ///< It expires when no later operation will write these boxes.

  bool empty() const { return boxes.empty() && arrays.empty(); }

  // Tracking works out the boxes' rows when it first needs them, and caches them here.
  mutable std::mutex mutex;
  mutable std::optional<std::vector<Range>> rows;
};

/// Says which bytes an operation changes in one array of a field.
struct WrittenPart {
  const WrittenBytes* bytes = nullptr;  ///< It is null if the operation may change every byte of the array.
  std::size_t array_offset = 0;         ///< It counts from the field's base.

  bool operator==(const WrittenPart&) const = default;
};

/// Describes memory that one of twinmem's own operations reads or writes. It need not be in a block.
struct Operand {
  std::byte* data = nullptr;
  Side side = Side::Host;  ///< It is the side on which `data` lies.
  HostMemory host_memory = HostMemory::Unknown;
  int device = 0;
  BlockView block = {};  ///< It is empty for memory that is not twinmem's.
  Range range = {};      ///< It counts from the start of the block.
  WrittenPart written = {};
  /// The operation fills the range from the block's other side, so that both sides are current afterwards.
  bool is_sync_destination = false;
  bool is_sync_source = false;
  /// The operation only reads this operand, whatever it does to its others.
  bool is_input = false;
  /// The operation uses every byte of the range, so check mode knows what it reads or writes.
  bool is_dense = false;

  Access access_in(Access operation) const { return is_input ? Access::Read : operation; }

  BlockRange block_range() const { return {block, range}; }
  Operand first_bytes(std::size_t bytes) const {
    Operand prefix = *this;
    prefix.range.end = range.begin + bytes;
    return prefix;
  }

  /// Returns true if kernels on every device can use the memory.
  bool on_every_device() const { return block && block.one_address(); }
  /// Kernels treat system memory as device memory, but the driver copies it as pageable memory, without
  /// waiting for the stream.
  bool in_system_memory() const { return block && block.placement.kind == AllocKind::System; }
};

/// Returns true if none of the operands' blocks has been released or resized, or has gained or lost its
/// mirror, since the operands were looked up.
inline bool blocks_are_unchanged(std::span<const Operand> operands) noexcept {
  const Record* checked = nullptr;
  for (const Operand& operand : operands) {
    const BlockView& block = operand.block;
    if (!block || block.record == checked) continue;
    if (!is_live(block) || block.record->device.load(std::memory_order_acquire) != block.device) return false;
    checked = block.record;
  }
  return true;
}

}  // namespace twinmem::detail
