// Describes the space in which particles move, and the boxes of that space that ranks own.
#pragma once

#include <array>

namespace twinmem::mpi {

/// Covers the positions from `lower` up to, but not including, `upper`. A box that ends on a wall includes
/// the wall and, for `float` positions, the `float` nearest to the wall. Faces that differ only by rounding
/// count as the same face.
struct Bounds {
  std::array<double, 3> lower = {};  ///< Holds the lower bound on each axis.
  std::array<double, 3> upper = {};  ///< Holds the upper bound on each axis.
};

/// Describes the space in which particles move. Every rank passes the same space, and axes from `axes` on are
/// ignored.
struct ParticleSpace {
  int axes = 3;                       ///< A space has 1 to 3 axes.
  Bounds bounds = {};                 ///< Covers the whole space.
  std::array<bool, 3> periodic = {};  ///< Says whether each axis wraps around.
  bool drops_strays = false;          ///< Drops a particle that lies in no box, instead of throwing.
};

}  // namespace twinmem::mpi
