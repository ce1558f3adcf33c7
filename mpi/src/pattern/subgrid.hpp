#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <twinmem/types.hpp>

#include "pattern/links.hpp"

namespace twinmem::mpi::detail {

/// Where the lower and the upper wall of an axis lie, in cells from a patch's first. One that is beyond the
/// reach of the ghosts may be missing.
using Walls = std::array<std::optional<std::int64_t>, 2>;

struct LinkedPatch {
  std::array<int, 3> cells;
  std::array<Walls, 3> walls = {};
  std::vector<Link> links = {};  ///< in their order; the other end of each has it too, reversed
  /// An earlier patch of this rank that has no cells either, and the same place and size. No two patches that
  /// have one are linked, so a reduction copies its results from that patch.
  std::optional<std::uint32_t> same_as = {};
};

/// A rank's patches, and what surrounds each. A `HaloPlan` has one.
struct Subgrid {
  std::size_t axes;  ///< 0 on a rank that is outside the grid, and need not have arrays
  std::array<int, 3> ghost;
  bool corners;
  std::array<bool, 3> periodic;
  std::array<int, 3> fewest_cells;  ///< that a linked patch can have on an axis without ghosts
  /// On each axis, what the plan lacks to link every patch that shares a staggered value; empty if nothing.
  std::array<std::string_view, 3> lack_for_sharing = {};
  std::vector<LinkedPatch> patches = {};
  int own_rank = 0;

  /// The extents of a dense cell-centred array.
  std::array<std::size_t, 3> points(std::size_t patch) const;
  /// The cells whose stencil of that radius touches no ghost that an exchange brings.
  Box interior(std::size_t patch, int radius) const;
  /// The other cells.
  std::vector<Box> shell(std::size_t patch, int radius) const;
};

/// Why one array cannot have those cells and ghosts; empty if it can.
std::string size_problem(const std::array<int, 3>& cells, const std::array<int, 3>& ghost);

}  // namespace twinmem::mpi::detail
