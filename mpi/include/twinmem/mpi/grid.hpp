#pragma once

#include <array>

namespace twinmem::mpi {

/// Axis i is dimension i of the communicator; further axes are ignored.
struct Grid {
  std::array<int, 3> cells = {1, 1, 1};  ///< owned by this rank; there may be fewer than ghosts, or none
  std::array<int, 3> ghost = {};
  bool corners = true;  ///< edges and corners too, not only faces
};

}  // namespace twinmem::mpi
