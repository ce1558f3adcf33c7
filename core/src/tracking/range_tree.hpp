#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/range_set.hpp"

namespace twinmem::detail {

/// Holds interval trees of ranges that may overlap, each of which can be removed again. A `RangeSet` cannot
/// do that, since it merges them. Each tree is a treap ordered by first byte, so a call takes logarithmic
/// time. One object stores the nodes of any number of trees, and reuses them.
class RangeTrees {
 public:
  /// A node stands both for one range and for the tree below it.
  using Node = std::uint32_t;
  static constexpr Node empty = ~Node{0};

  /// Allocates ahead, so that the next `insert` cannot fail.
  void reserve();
  /// Returns true if the next `insert` reuses a node.
  bool has_free_node() const { return free_list_ != empty; }
  /// Returns the new node. Nodes are numbered from zero, and the numbers of erased nodes are reused first.
  Node insert(Node& tree, const Range& range);
  void erase(Node& tree, Node node) noexcept;

  const Range& range(Node node) const { return nodes_[node].range; }
  bool overlaps(Node tree, const Range& range) const { return max_end_before(tree, range.end) > range.begin; }
  /// Returns the parts of `range` that the tree's ranges cover, in order.
  std::vector<Range> covered(Node tree, const Range& range) const;

 private:
  struct Entry {
    Range range;
    std::size_t max_end;  // This is the greatest end in the subtree.
    Node lower;           // In a free entry, this is the next free one.
    Node higher;
  };

  std::size_t max_end(Node tree) const { return tree == empty ? 0 : nodes_[tree].max_end; }
  /// Returns the greatest end of the ranges that begin before `offset`.
  std::size_t max_end_before(Node tree, std::size_t offset) const;
  /// Returns the first beginning after `offset`, or `otherwise` if that is smaller.
  std::size_t next_begin(Node tree, std::size_t offset, std::size_t otherwise) const;
  bool precedes(Node first, Node second) const;
  Node update_max_end(Node node) noexcept;
  Node join(Node lower, Node higher) noexcept;
  /// Splits a tree into the nodes that precede `at`, and the rest.
  void split(Node tree, Node at, Node& lower, Node& higher) noexcept;

  std::vector<Entry> nodes_;
  Node free_list_ = empty;
};

}  // namespace twinmem::detail
