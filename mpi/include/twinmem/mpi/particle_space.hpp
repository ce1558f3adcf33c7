#pragma once

#include <array>

namespace twinmem::mpi {

/// The positions from `lower` up to, but not including, `upper`. A box that ends on a wall includes the wall,
/// and for `float` positions the `float` nearest to it. Faces that differ only by rounding count as one.
struct Bounds {
  std::array<double, 3> lower = {};  ///< on each axis
  std::array<double, 3> upper = {};  ///< on each axis
};

/// Where particles move. It is the same on every rank, and axes from `axes` on are ignored.
struct ParticleSpace {
  int axes = 3;                       ///< from 1 to 3
  Bounds bounds = {};                 ///< of the whole space
  std::array<bool, 3> periodic = {};  ///< whether each axis wraps
  bool drops_strays = false;          ///< a particle that lies in no box is dropped, and is no error
};

}  // namespace twinmem::mpi
