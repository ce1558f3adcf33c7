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

  /// Returns the box with one more layer on every side.
  IndexBox grown() const {
    return {{first[0] - 1, first[1] - 1, first[2] - 1}, {end[0] + 1, end[1] + 1, end[2] + 1}};
  }

  /// Returns the layer of indices just outside the box's lower (`side` 0) or upper (`side` 1) face.
  IndexBox layer_beyond(std::size_t axis, std::size_t side) const {
    IndexBox layer = *this;
    layer.first[axis] = side == 0 ? first[axis] - 1 : end[axis];
    layer.end[axis] = layer.first[axis] + 1;
    return layer;
  }

  /// Returns the values that a field which is `staggered` has on this box of cells.
  IndexBox with_upper_faces(const std::array<bool, 3>& staggered) const {
    IndexBox values = *this;
    for (std::size_t axis = 0; axis < 3; ++axis) values.end[axis] += staggered[axis] ? 1 : 0;
    return values;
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

/// Calls `visit` for each point of `box`, and stops when `visit` returns false.
template <class Visit>
void for_each_point(const IndexBox& box, const Visit& visit) {
  for (std::int64_t z = box.first[2]; z < box.end[2]; ++z) {
    for (std::int64_t y = box.first[1]; y < box.end[1]; ++y) {
      for (std::int64_t x = box.first[0]; x < box.end[0]; ++x) {
        if (!visit(Point{x, y, z})) return;
      }
    }
  }
}

/// Removes `hole` from `boxes`. The boxes must be disjoint, and stay disjoint.
void subtract(std::vector<IndexBox>& boxes, const IndexBox& hole);

/// Removes all `holes` from `boxes`, in time about linear in the number of holes. The holes may overlap.
void subtract(std::vector<IndexBox>& boxes, std::span<const IndexBox> holes);

/// Returns true if every index of `box` lies in one of `parts`.
bool is_covered(const IndexBox& box, std::span<const IndexBox> parts);

/// Returns disjoint boxes that cover the indices of `whole` that lie in any of `parts`.
std::vector<IndexBox> union_within(const IndexBox& whole, std::vector<IndexBox> parts);

/// Shares out the values of a field that is `staggered` among boxes of cells that do not overlap, and returns
/// those that `cells` takes. A value goes to the first of its adjacent cells that any box has, starting with
/// the cell above it, so the choice does not depend on how the cells are cut. `touching` has the boxes that
/// touch `cells`.
std::vector<IndexBox> values_taken_by(const IndexBox& cells, std::span<const IndexBox> touching,
                                      const std::array<bool, 3>& staggered);

/// Returns the smallest box that contains all `boxes`, none of which may be empty. Returns an empty box for
/// an empty list.
IndexBox enclosing_box(std::span<const IndexBox> boxes);

}  // namespace twinmem::mpi::detail
