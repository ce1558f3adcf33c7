#include "pattern/subgrid.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "pattern/field_layout.hpp"

namespace twinmem::mpi::detail {
namespace {

/// The sides of a patch that a stencil must stay away from, lower and upper for each axis.
std::array<std::array<bool, 2>, 3> receiving_sides(const LinkedPatch& patch,
                                                   const std::array<int, 3>& ghost) {
  std::array<std::array<bool, 2>, 3> sides = {};
  // A diagonal link is out of reach once any one of its sides is kept away from, so faces go first.
  for (const int beside : {2, 1, 0}) {
    for (const Link& link : patch.links) {
      if (std::ranges::count(link.hops, 0) != beside) continue;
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
  IndexBox zone = cells_of(grid.patches[patch]);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t margin = std::min(radius, grid.ghost[axis]);
    if (sides[axis][0]) zone.first[axis] = std::min(margin, zone.end[axis]);
    if (sides[axis][1]) zone.end[axis] = std::max(zone.first[axis], zone.end[axis] - margin);
  }
  return zone;
}

Box as_box(const Subgrid& grid, std::size_t patch, const IndexBox& zone) {
  Box box = {.extents = grid.points(patch)};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    box.first[axis] = static_cast<std::size_t>(zone.first[axis] + grid.ghost[axis]);
    box.count[axis] = zone.count(axis);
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
  std::vector zones = {cells_of(patches[patch])};
  cut_out(zones, inner);
  std::vector<Box> boxes;
  boxes.reserve(zones.size());
  for (const IndexBox& zone : zones) boxes.push_back(as_box(*this, patch, zone));
  return boxes;
}

std::string size_problem(const std::array<int, 3>& cells, const std::array<int, 3>& ghost) {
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
