#pragma once

#include <array>

namespace twinmem::mpi {

/// A rank's box, for a `HaloPlan`. Axis i is dimension i of the communicator; further axes are ignored.
struct Grid {
  std::array<int, 3> cells = {1, 1, 1};  ///< owned by this rank; there may be fewer than ghosts, or none
  std::array<int, 3> ghost = {};         ///< layers on each side
  bool corners = true;                   ///< edges and corners too, not only faces
};

/// The cells that patches may cover. It is the same on every rank, and axes from `axes` on are ignored.
struct Domain {
  int axes = 3;                          ///< from 1 to 3
  std::array<int, 3> cells = {1, 1, 1};  ///< of the whole domain
  std::array<int, 3> ghost = {};         ///< around each patch
  std::array<bool, 3> periodic = {};     ///< whether each axis wraps
  bool corners = true;                   ///< edges and corners too, not only faces
};

/// A box of cells, in the domain's indices, from 0.
struct Patch {
  std::array<int, 3> first = {};         ///< its lowest corner
  std::array<int, 3> cells = {1, 1, 1};  ///< its size, without ghosts
};

}  // namespace twinmem::mpi
