#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/range_set.hpp"

namespace twinmem::detail {

/// Ranges that may overlap, each of which can be removed again. A `RangeSet` could not do that, since it
/// merges them. Every call takes logarithmic time: this is a treap by first byte, whose nodes know how far
/// their subtrees reach. One store holds the nodes of any number of trees, and reuses them.
class RangeTrees {
 public:
  /// A range, and also the tree below it.
  using Node = std::uint32_t;
  static constexpr Node empty = ~Node{0};

  /// After this, one `insert` cannot fail.
  void reserve();
  /// Whether the next `insert` reuses a node.
  bool has_spare() const { return spare_ != empty; }
  /// Nodes are numbered from zero, and the numbers of erased ones come back first.
  Node insert(Node& tree, const Range& range);
  void erase(Node& tree, Node node) noexcept;

  const Range& range(Node node) const { return nodes_[node].range; }
  bool overlaps(Node tree, const Range& range) const { return reach_before(tree, range.end) > range.begin; }
  /// The bytes of `range` that any of the tree's ranges has, in order.
  std::vector<Range> covered(Node tree, const Range& range) const;

 private:
  struct Entry {
    Range range;
    std::size_t reach;  // the furthest end in its subtree
    Node lower;         // of a spare entry, the next spare one
    Node higher;
  };

  std::size_t reach(Node tree) const { return tree == empty ? 0 : nodes_[tree].reach; }
  /// The furthest end of the ranges that begin before `offset`.
  std::size_t reach_before(Node tree, std::size_t offset) const;
  /// The first beginning after `offset`, or `otherwise` if that is sooner.
  std::size_t next_begin(Node tree, std::size_t offset, std::size_t otherwise) const;
  bool precedes(Node first, Node second) const;
  Node updated(Node node) noexcept;
  Node joined(Node lower, Node higher) noexcept;
  /// Parts a tree into the nodes that precede `at`, and the rest.
  void split(Node tree, Node at, Node& lower, Node& higher) noexcept;

  std::vector<Entry> nodes_;
  Node spare_ = empty;
};

}  // namespace twinmem::detail
