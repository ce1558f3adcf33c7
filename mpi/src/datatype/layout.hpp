// These classes say where the bytes of a datatype lie. They need neither MPI nor a device.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "core/types.hpp"

namespace twinmem::mpi::detail {

/// Holds the displacements from `lower` up to, but not including, `upper`.
struct ByteBounds {
  std::int64_t lower = 0;
  std::int64_t upper = 0;

  std::size_t size() const { return static_cast<std::size_t>(upper - lower); }
  ByteBounds shifted(std::int64_t by) const { return {lower + by, upper + by}; }
  /// Returns the bounds of `count` copies that lie `stride` apart. `count` is at least 1.
  ByteBounds repeated(std::uint64_t count, std::int64_t stride) const {
    const std::int64_t last = static_cast<std::int64_t>(count - 1) * stride;
    return {lower + std::min<std::int64_t>(last, 0), upper + std::max<std::int64_t>(last, 0)};
  }
};

/// Describes a sequence of bytes, whose node's children are in a `LayoutBuilder`. It may be empty.
struct Subtree {
  LayoutNode node = {};
  std::uint64_t bytes = 0;
  ByteBounds bounds = {};

  static Subtree run(std::uint64_t bytes);
  bool is_run() const { return node.child_count == 0 && node.element_bytes == bytes; }
  Subtree shifted(std::int64_t by) const;
};

/// Maps the packed bytes of any number of elements of a datatype to their displacements.
struct TypeLayout {
  LayoutNode root = {};
  std::vector<LayoutNode> table;
  /// Every size and displacement of the nodes is a multiple of the lowest bit that is set here.
  std::uint64_t alignment_bits = 0;

  /// Calls `visit` with the bounds of each childless node, over all its repetitions in the first `bytes`
  /// packed bytes. The arrays that a struct names by their addresses therefore get bounds of their own.
  template <class Visit>
  void for_each_leaf(std::uint64_t bytes, const Visit& visit) const {
    visit_leaves(root, bytes, {}, visit);
  }

  /// Calls `visit` with the position and the extent of each contiguous run in the first `bytes` packed bytes.
  template <class Visit>
  void for_each_run(std::uint64_t bytes, const Visit& visit) const {
    for (std::uint64_t position = 0; position < bytes;) {
      ByteRun run = run_at(root, table.data(), position);
      run.bytes = std::min(run.bytes, bytes - position);
      visit(position, run);
      position += run.bytes;
    }
  }

 private:
  /// `origins` bounds the displacements of all the parent's elements, with its upper end included.
  template <class Visit>
  void visit_leaves(const LayoutNode& node, std::uint64_t bytes, ByteBounds origins,
                    const Visit& visit) const {
    origins = origins.shifted(node.displacement).repeated(divide_up(bytes, node.element_bytes), node.stride);
    const std::uint64_t used = std::min(bytes, node.element_bytes);
    if (node.child_count == 0)
      return visit(ByteBounds{origins.lower, origins.upper + static_cast<std::int64_t>(used)});
    const auto children = std::span(table).subspan(node.first_child, node.child_count);
    for (std::size_t i = 0; i < children.size() && children[i].packed_offset < used; ++i) {
      const std::uint64_t end =
          i + 1 < children.size() ? std::min(children[i + 1].packed_offset, used) : used;
      visit_leaves(children[i], end - children[i].packed_offset, origins, visit);
    }
  }
};

/// Builds a layout from its leaves up. It joins what is contiguous or evenly spaced, and stores equal lists
/// of children once, so the table grows with a datatype's definition and not with its counts.
class LayoutBuilder {
 public:
  /// Returns `count` copies of `element` that lie `stride` apart.
  Subtree repeat(Subtree element, std::uint64_t count, std::int64_t stride);
  /// Returns the parts one after the other.
  Subtree concatenate(std::vector<Subtree> parts);
  /// Returns the layout of a datatype whose elements lie `extent` apart.
  TypeLayout finish(const Subtree& element, std::int64_t extent) &&;

 private:
  /// Returns a node whose one element is made of these children.
  LayoutNode parent_of(std::span<const Subtree> children);

  std::vector<LayoutNode> table_;
  std::multimap<std::size_t, std::uint32_t> first_child_by_hash_;
};

}  // namespace twinmem::mpi::detail
