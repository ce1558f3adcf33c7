#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "services/boxes.hpp"

namespace twinmem::mpi::detail {

/// Builds and owns the nodes of a `BoundsTree`.
class HullTree {
 public:
  using Hull = twinmem::detail::services::Hull;
  using View = twinmem::detail::services::BoundsTree;

  struct Leaf {
    Hull hull;
    std::uint32_t item;
  };

  HullTree() = default;
  explicit HullTree(std::vector<Leaf> leaves);

  View view() const { return {nodes_.data(), nodes_.size()}; }
  std::span<const View::Node> nodes() const { return nodes_; }

 private:
  void add_subtree(std::span<Leaf> leaves);

  std::vector<View::Node> nodes_;
};

}  // namespace twinmem::mpi::detail
