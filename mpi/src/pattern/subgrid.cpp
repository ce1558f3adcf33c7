#include "pattern/subgrid.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "pattern/field_layout.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Returns the sides of a patch that a stencil must stay away from during an exchange, lower and upper for
/// each axis.
std::array<std::array<bool, 2>, 3> receiving_sides(const LinkedPatch& patch,
                                                   const std::array<int, 3>& ghost) {
  std::array<std::array<bool, 2>, 3> sides = {};
  // A stencil cannot reach a diagonal neighbour once it stays away from any one side towards that neighbour,
  // so face neighbours are handled first.
  for (const int zero_hop_axes : {2, 1, 0}) {
    for (const Link& link : patch.links) {
      if (std::ranges::count(link.hops, 0) != zero_hop_axes) continue;
      bool* needed = nullptr;
      bool covered = false;
      for (std::size_t axis = 0; axis < 3; ++axis) {
        if (link.hops[axis] == 0) continue;
        needed = &sides[axis][link.hops[axis] > 0 ? 1 : 0];
        covered = covered || *needed || ghost[axis] == 0;
      }
      if (needed != nullptr && !covered) *needed = true;
    }
  }
  return sides;
}

IndexBox cells_of(const LinkedPatch& patch) { return {{}, {patch.cells[0], patch.cells[1], patch.cells[2]}}; }

IndexBox interior_of(const Subgrid& grid, std::size_t patch, int radius) {
  if (patch >= grid.patches.size())
    throw Error(fmt::format("twinmem: there is no patch {}; this rank has {}", patch, grid.patches.size()));
  const auto sides = receiving_sides(grid.patches[patch], grid.ghost);
  IndexBox index_box = cells_of(grid.patches[patch]);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t margin = std::min(radius, grid.ghost[axis]);
    if (sides[axis][0]) index_box.first[axis] = std::min(margin, index_box.end[axis]);
    if (sides[axis][1]) index_box.end[axis] = std::max(index_box.first[axis], index_box.end[axis] - margin);
  }
  return index_box;
}

Box as_box(const Subgrid& grid, std::size_t patch, const IndexBox& index_box) {
  Box box = {.extents = grid.points(patch)};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    box.first[axis] = static_cast<std::size_t>(index_box.first[axis] + grid.ghost[axis]);
    box.count[axis] = index_box.count(axis);
  }
  return box;
}

}  // namespace

std::array<std::size_t, 3> Subgrid::points(std::size_t patch) const {
  std::array<std::size_t, 3> points = {};
  for (std::size_t axis = 0; axis < 3; ++axis)
    points[axis] =
        static_cast<std::size_t>(patches[patch].cells[axis]) + (2 * static_cast<std::size_t>(ghost[axis]));
  return points;
}

Box Subgrid::interior(std::size_t patch, int radius) const {
  return as_box(*this, patch, interior_of(*this, patch, radius));
}

std::vector<Box> Subgrid::shell(std::size_t patch, int radius) const {
  const IndexBox inner = interior_of(*this, patch, radius);
  std::vector parts = {cells_of(patches[patch])};
  subtract(parts, inner);
  std::vector<Box> boxes;
  boxes.reserve(parts.size());
  for (const IndexBox& index_box : parts) boxes.push_back(as_box(*this, patch, index_box));
  return boxes;
}

std::string size_error(const std::array<int, 3>& cells, const std::array<int, 3>& ghost) {
  double values = 1;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const double extent = cells[axis] + (2.0 * ghost[axis]);
    values *= extent;
    if (extent >= INT_MAX || values > static_cast<double>(max_field_bytes)) {
      return fmt::format(
          "{} x {} x {} cells with {}, {} and {} ghost layers are beyond the limits of 2^31 values on an "
          "axis and 2^44 in all",
          cells[0], cells[1], cells[2], ghost[0], ghost[1], ghost[2]);
    }
    if (cells[axis] < 0 || ghost[axis] < 0) {
      return fmt::format("axis {} has {} cells and {} ghosts; neither can be negative", axis, cells[axis],
                         ghost[axis]);
    }
  }
  return {};
}

}  // namespace twinmem::mpi::detail
