// A bounds tree finds the boxes of space that touch a given one, on the host or in a kernel.
#pragma once

#include <cstddef>
#include <cstdint>

#include <twinmem/export.hpp>

namespace twinmem::detail {

/// A bounding box holds the points from `lower` to `upper`. Each test says whether it includes `upper`.
struct BoundingBox {
  double lower[3] = {};
  double upper[3] = {};

  /// Returns true if the boxes meet, counting their upper faces.
  TWINMEM_PORTABLE bool touches(const BoundingBox& other) const {
    bool apart = false;
    for (std::size_t axis = 0; axis < 3; ++axis)
      apart |= lower[axis] > other.upper[axis] || other.lower[axis] > upper[axis];
    return !apart;
  }

  /// Returns true if the boxes meet, not counting their upper faces.
  TWINMEM_PORTABLE bool overlaps(const BoundingBox& other) const {
    bool apart = false;
    for (std::size_t axis = 0; axis < 3; ++axis)
      apart |= lower[axis] >= other.upper[axis] || other.lower[axis] >= upper[axis];
    return !apart;
  }

  /// Returns true if the point is in the box, not counting its upper faces.
  TWINMEM_PORTABLE bool holds(const double (&point)[3]) const {
    bool outside = false;
    for (std::size_t axis = 0; axis < 3; ++axis)
      outside |= point[axis] < lower[axis] || point[axis] >= upper[axis];
    return !outside;
  }
};

/// A binary tree of bounding boxes, each around those below it. Nodes lie in depth-first order, so a search
/// needs no stack.
struct BoundsTree {
  struct Node {
    BoundingBox bounding_box;
    std::uint32_t next;  ///< This is the first node that is not below this one.
    std::uint32_t item;  ///< A leaf stands for this item.
  };

  const Node* nodes = nullptr;
  std::size_t count = 0;

  /// Calls `visit` with the item of each leaf whose bounding box passes `test`. If a bounding box passes
  /// `test`, every bounding box that contains it must pass too.
  template <class Test, class Visit>
  TWINMEM_PORTABLE void search_where(const Test& test, const Visit& visit) const {
    for (std::size_t i = 0; i < count;) {
      const Node& node = nodes[i];
      const bool passes = test(node.bounding_box);
      if (passes && node.next == i + 1) visit(node.item);
      i = passes ? i + 1 : node.next;
    }
  }

  /// Calls `visit` with the item of each leaf that touches `wanted`.
  template <class Visit>
  TWINMEM_PORTABLE void search(const BoundingBox& wanted, const Visit& visit) const {
    search_where([&](const BoundingBox& bounding_box) { return bounding_box.touches(wanted); }, visit);
  }
};

}  // namespace twinmem::detail
