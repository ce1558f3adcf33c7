// Defines `Subgrid`, one rank's part of a structured grid: its patches, their neighbours and their walls.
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

/// Holds the positions of the lower and the upper wall (non-periodic boundary) of an axis, in cells from a
/// patch's first cell. A wall that the ghosts cannot reach may be missing.
using Walls = std::array<std::optional<std::int64_t>, 2>;

/// Holds the rank across the lower and the upper face of each axis, or a negative number at a wall.
using FaceNeighbours = std::array<std::array<int, 2>, 3>;

struct LinkedPatch {
  std::array<int, 3> cells;
  std::array<Walls, 3> walls = {};
  /// Holds the links, sorted by `Link::order`. The neighbour in each link has the reversed link.
  std::vector<Link> links = {};
  /// For a patch without cells, names an earlier patch of this rank with the same position and size. Two such
  /// duplicates are never linked, so a reduction copies a duplicate's results from the earlier patch.
  std::optional<std::uint32_t> duplicate_of = {};
  Point first = {};  ///< Locates the patch in the domain of a `PatchPlan`.
};

/// Holds a rank's patches and what surrounds each patch. A `HaloPlan` has exactly one patch.
struct Subgrid {
  std::size_t axes;  ///< `axes` is 0 on a rank that is outside the grid, which need not have arrays.
  std::array<int, 3> ghost;
  bool corners;
  std::array<bool, 3> periodic;
  /// Marks the axes on which some rank has patches side by side that start in different layers.
  std::array<bool, 3> uneven_layers = {};
  /// Says for each axis what the plan would need in order to link all patches that share a staggered value.
  /// The text goes into an error message, and is empty if nothing is missing.
  std::array<std::string_view, 3> missing_for_staggered_reduction = {};
  std::vector<LinkedPatch> patches = {};
  int own_rank = 0;
  Point domain_cells = {};  ///< Only a `PatchPlan` knows the size of its domain.
  /// A `HaloPlan` knows its neighbours instead, also on the axes that have no ghosts.
  std::optional<FaceNeighbours> face_neighbours = {};

  /// Returns the extents of a dense cell-centred array for `patch`, ghosts included.
  std::array<std::size_t, 3> points(std::size_t patch) const;
  /// Returns the cells of `patch` whose stencil of `radius` touches no ghost that an exchange receives.
  Box interior(std::size_t patch, int radius) const;
  /// Returns the cells of `patch` that are not in `interior`, as disjoint boxes.
  std::vector<Box> shell(std::size_t patch, int radius) const;
};

/// Returns the reason why no array can have `cells` with `ghost` layers, or an empty string if the sizes are
/// valid.
std::string size_error(const std::array<int, 3>& cells, const std::array<int, 3>& ghost);

}  // namespace twinmem::mpi::detail
