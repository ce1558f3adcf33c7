#pragma once

#include <array>

namespace twinmem::mpi {

/// Axis i is dimension i of the communicator; further axes are ignored.
struct Grid {
  std::array<int, 3> cells = {1, 1, 1};  ///< owned by this rank; there may be fewer than ghosts, or none
  std::array<int, 3> ghost = {};
  bool corners = true;  ///< edges and corners too, not only faces
};

/// The cells that patches may cover. It is the same on every rank, and axes from `axes` on are ignored.
struct Domain {
  int axes = 3;
  std::array<int, 3> cells = {1, 1, 1};
  std::array<int, 3> ghost = {};  ///< around each patch
  std::array<bool, 3> periodic = {};
  bool corners = true;  ///< edges and corners too, not only faces
};

/// A box of cells, in the domain's indices, from 0.
struct Patch {
  std::array<int, 3> first = {};
  std::array<int, 3> cells = {1, 1, 1};
};

}  // namespace twinmem::mpi
