// Builds a bounding volume hierarchy, which finds the boxes that touch a given box or point.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/types.hpp"

namespace twinmem::mpi::detail {

/// Builds and owns the nodes of a `BoundsTree`, the non-owning view that host code and kernels search.
class BoundingBoxTree {
 public:
  using BoundingBox = twinmem::detail::BoundingBox;
  using View = twinmem::detail::BoundsTree;

  struct Leaf {
    BoundingBox bounding_box;
    std::uint32_t item;
  };

  BoundingBoxTree() = default;
  explicit BoundingBoxTree(std::vector<Leaf> leaves);

  View view() const { return {nodes_.data(), nodes_.size()}; }
  std::span<const View::Node> nodes() const { return nodes_; }

 private:
  void add_subtree(std::span<Leaf> leaves);

  std::vector<View::Node> nodes_;
};

}  // namespace twinmem::mpi::detail
