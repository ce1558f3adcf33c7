// Describes structured grids: `Grid` for a `HaloPlan`, and `Domain` and `Patch` for a `PatchPlan`.
#pragma once

#include <array>

namespace twinmem::mpi {

/// Describes a rank's box of cells, for a `HaloPlan`. Axis i is dimension i of the communicator, and further
/// axes are ignored.
struct Grid {
  /// Counts the cells that this rank owns. An axis may have fewer cells than ghost layers, or no cells.
  std::array<int, 3> cells = {1, 1, 1};
  std::array<int, 3> ghost = {};  ///< Counts the ghost layers on each side.
  bool corners = true;            ///< Exchanges edges and corners too, not only faces.
};

/// Describes the cells that patches may cover. Every rank passes the same domain, and axes from `axes` on are
/// ignored.
struct Domain {
  int axes = 3;                          ///< A domain has 1 to 3 axes.
  std::array<int, 3> cells = {1, 1, 1};  ///< Counts the cells of the whole domain.
  std::array<int, 3> ghost = {};         ///< Counts the ghost layers around each patch.
  std::array<bool, 3> periodic = {};     ///< Says whether each axis wraps around.
  bool corners = true;                   ///< Exchanges edges and corners too, not only faces.
};

/// Describes a box of cells in the domain's indices, which start at 0.
struct Patch {
  std::array<int, 3> first = {};         ///< Locates the patch's lowest corner.
  std::array<int, 3> cells = {1, 1, 1};  ///< Counts the patch's cells, without ghosts.

  bool operator==(const Patch&) const = default;
};

}  // namespace twinmem::mpi
