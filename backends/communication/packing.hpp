// These types describe how to pack a buffer of an MPI datatype. They are plain data, because kernels read
// them.
#pragma once

#include <cstddef>
#include <cstdint>

#include <twinmem/export.hpp>

namespace twinmem::detail {

/// Maps a range of packed bytes to a buffer. The range is an array of equal elements. An element is either
/// contiguous in the buffer, or is made of the node's children, one after the other. A node holds no count,
/// because a position in the packed bytes is enough to find its element.
struct LayoutNode {
  std::uint64_t packed_offset = 0;  ///< The node's bytes start this far into its parent's packed element.
  std::int64_t displacement = 0;    ///< The first element lies this far from the parent's element.
  std::uint64_t element_bytes = 0;  ///< This is the packed size of one element, and is never zero.
  std::int64_t stride = 0;          ///< This is the distance between elements in the buffer.
  std::uint32_t first_child = 0;    ///< The children follow each other in the layout's table of nodes.
  std::uint32_t child_count = 0;

  bool operator==(const LayoutNode&) const = default;
};

/// Describes bytes that are contiguous both in the buffer and when packed.
struct ByteRun {
  std::int64_t displacement;  ///< It counts from the buffer's address.
  std::uint64_t bytes;
};

/// Returns the run that starts at `position` in the packed bytes.
TWINMEM_PORTABLE inline ByteRun run_at(LayoutNode node, const LayoutNode* table, std::uint64_t position) {
  std::int64_t displacement = 0;
  while (true) {
    // A GPU divides several times faster in 32 bits.
    const std::uint64_t element =
        (position | node.element_bytes) >> 32U != 0
            ? position / node.element_bytes
            : static_cast<std::uint32_t>(position) / static_cast<std::uint32_t>(node.element_bytes);
    position -= element * node.element_bytes;
    displacement += node.displacement + (static_cast<std::int64_t>(element) * node.stride);
    if (node.child_count == 0)
      return {displacement + static_cast<std::int64_t>(position), node.element_bytes - position};
    const LayoutNode* child = table + node.first_child;
    for (std::uint32_t candidates = node.child_count; candidates > 1;) {
      const std::uint32_t half = candidates / 2;
      if (child[half].packed_offset <= position) child += half;
      candidates -= half;
    }
    node = *child;
    position -= node.packed_offset;
  }
}

enum class Packing : std::uint8_t { Pack, Unpack };

/// Copies part of a message between the program's buffer and packed memory.
struct PackJob {
  static constexpr std::size_t most_inline_nodes = 3;

  LayoutNode root;
  /// The table of nodes is here if it is short enough, which spares most datatypes any device memory.
  LayoutNode inline_table[most_inline_nodes];
  const LayoutNode* table;  ///< It is null if the table is inline.
  std::uintptr_t buffer;    ///< This is the program's address, which is zero for `MPI_BOTTOM`.
  std::byte* packed;        ///< The byte at position `begin` is here.
  std::uint64_t begin;      ///< The job copies the packed positions from `begin` up to `end`.
  std::uint64_t end;
  std::uint32_t word_bytes;  ///< This power of two, at most 16, divides every address and run of the job.

  TWINMEM_PORTABLE ByteRun run_at(std::uint64_t position) const {
    return detail::run_at(root, table != nullptr ? table : inline_table, position);
  }
  TWINMEM_PORTABLE std::byte* address_of(const ByteRun& run) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the buffer may be null
    return reinterpret_cast<std::byte*>(buffer + static_cast<std::uintptr_t>(run.displacement));
  }
};

/// A kernel's arguments have room for this many jobs.
inline constexpr std::size_t max_jobs_per_launch = 12;

/// Runs a job on the calling thread.
TWINMEM_EXPORT void pack_on_host(Packing direction, const PackJob& job);

}  // namespace twinmem::detail
