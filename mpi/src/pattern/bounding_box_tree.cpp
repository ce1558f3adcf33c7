#include "pattern/bounding_box_tree.hpp"

#include <algorithm>
#include <array>
#include <cstddef>

namespace twinmem::mpi::detail {

BoundingBoxTree::BoundingBoxTree(std::vector<Leaf> leaves) {
  nodes_.reserve(2 * leaves.size());
  if (!leaves.empty()) add_subtree(leaves);
}

// Splits the leaves in half along the axis on which their lower corners are furthest apart.
// NOLINTNEXTLINE(misc-no-recursion): The recursion is at most 32 calls deep.
void BoundingBoxTree::add_subtree(std::span<Leaf> leaves) {
  BoundingBox enclosing = leaves.front().bounding_box;
  std::array<double, 3> spread = {};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    double max_lower = enclosing.lower[axis];
    for (const Leaf& leaf : leaves) {
      enclosing.lower[axis] = std::min(enclosing.lower[axis], leaf.bounding_box.lower[axis]);
      enclosing.upper[axis] = std::max(enclosing.upper[axis], leaf.bounding_box.upper[axis]);
      max_lower = std::max(max_lower, leaf.bounding_box.lower[axis]);
    }
    if (max_lower > enclosing.lower[axis]) spread[axis] = max_lower - enclosing.lower[axis];
  }
  const auto next = static_cast<std::uint32_t>(nodes_.size() + (2 * leaves.size()) - 1);
  nodes_.push_back({enclosing, next, leaves.front().item});
  if (leaves.size() == 1) return;

  const auto widest = std::ranges::max_element(spread) - spread.begin();
  const std::span<Leaf> lower_half = leaves.first(leaves.size() / 2);
  std::ranges::nth_element(leaves, leaves.begin() + std::ssize(lower_half), {},
                           [&](const Leaf& leaf) { return leaf.bounding_box.lower[widest]; });
  add_subtree(lower_half);
  add_subtree(leaves.subspan(lower_half.size()));
}

}  // namespace twinmem::mpi::detail
