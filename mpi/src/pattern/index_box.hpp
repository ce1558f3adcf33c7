// Defines `IndexBox`, a box of grid indices, and set operations on such boxes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace twinmem::mpi::detail {

using Point = std::array<std::int64_t, 3>;

/// Covers the indices from `first` up to, but not including, `end`. Index 0 is a patch's first cell.
struct IndexBox {
  Point first = {};
  Point end = {};

  bool operator==(const IndexBox&) const = default;
  bool empty() const { return first[0] >= end[0] || first[1] >= end[1] || first[2] >= end[2]; }
  std::size_t count(std::size_t axis) const { return static_cast<std::size_t>(end[axis] - first[axis]); }

  /// Returns the intersection of the two boxes.
  IndexBox operator&(IndexBox other) const {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      other.first[axis] = std::max(first[axis], other.first[axis]);
      other.end[axis] = std::min(end[axis], other.end[axis]);
    }
    return other;
  }

  IndexBox shifted(const Point& by) const {
    IndexBox moved = *this;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      moved.first[axis] += by[axis];
      moved.end[axis] += by[axis];
    }
    return moved;
  }
};

/// Removes `hole` from `boxes`. The boxes must be disjoint, and stay disjoint.
void subtract(std::vector<IndexBox>& boxes, const IndexBox& hole);

/// Removes all `holes` from `boxes`, in time about linear in the number of holes. The holes may overlap.
void subtract(std::vector<IndexBox>& boxes, std::span<const IndexBox> holes);

/// Returns disjoint boxes that cover the indices of `whole` that lie in any of `parts`.
std::vector<IndexBox> union_within(const IndexBox& whole, std::vector<IndexBox> parts);

/// Returns the smallest box that contains all `boxes`, none of which may be empty. Returns an empty box for
/// an empty list.
IndexBox enclosing_box(std::span<const IndexBox> boxes);

}  // namespace twinmem::mpi::detail
