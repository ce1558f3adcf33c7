// Boxes of a grid's values, and the set operations on them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace twinmem::mpi::detail {

using Point = std::array<std::int64_t, 3>;

/// The values from `first` up to `end`, counted from a patch's first cell.
struct IndexBox {
  Point first = {};
  Point end = {};

  bool operator==(const IndexBox&) const = default;
  bool empty() const { return first[0] >= end[0] || first[1] >= end[1] || first[2] >= end[2]; }
  std::size_t count(std::size_t axis) const { return static_cast<std::size_t>(end[axis] - first[axis]); }

  /// What both have.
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

/// Takes `hole` out of zones that do not overlap. Those that are left do not either.
void cut_out(std::vector<IndexBox>& zones, const IndexBox& hole);

/// Takes out any number of holes, which may overlap each other, in time that is about linear in their number.
void cut_out(std::vector<IndexBox>& zones, std::span<const IndexBox> holes);

/// The values of `whole` that lie in any of `parts`, as zones that do not overlap.
std::vector<IndexBox> union_within(const IndexBox& whole, std::vector<IndexBox> parts);

/// The least zone around some that are not empty. With none, it is empty.
IndexBox around(std::span<const IndexBox> zones);

}  // namespace twinmem::mpi::detail
