#include "pattern/bounding_box_tree.hpp"

#include <algorithm>
#include <array>
#include <cstddef>

namespace twinmem::mpi::detail {

BoundingBoxTree::BoundingBoxTree(std::vector<Leaf> leaves) {
  nodes_.reserve(2 * leaves.size());
  if (!leaves.empty()) add_subtree(leaves);
}

// It halves the leaves along the axis on which their lower corners are furthest apart.
void BoundingBoxTree::add_subtree(std::span<Leaf> leaves) {  // NOLINT(misc-no-recursion): 32 deep at most
  BoundingBox all = leaves.front().bounding_box;
  std::array<double, 3> spread = {};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    double last = all.lower[axis];
    for (const Leaf& leaf : leaves) {
      all.lower[axis] = std::min(all.lower[axis], leaf.bounding_box.lower[axis]);
      all.upper[axis] = std::max(all.upper[axis], leaf.bounding_box.upper[axis]);
      last = std::max(last, leaf.bounding_box.lower[axis]);
    }
    if (last > all.lower[axis]) spread[axis] = last - all.lower[axis];
  }
  const auto next = static_cast<std::uint32_t>(nodes_.size() + (2 * leaves.size()) - 1);
  nodes_.push_back({all, next, leaves.front().item});
  if (leaves.size() == 1) return;

  const auto widest = std::ranges::max_element(spread) - spread.begin();
  const std::span<Leaf> below = leaves.first(leaves.size() / 2);
  std::ranges::nth_element(leaves, leaves.begin() + std::ssize(below), {},
                           [&](const Leaf& leaf) { return leaf.bounding_box.lower[widest]; });
  add_subtree(below);
  add_subtree(leaves.subspan(below.size()));
}

}  // namespace twinmem::mpi::detail
