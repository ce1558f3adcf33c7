// Checking where particles may move, and which rank has which part of it.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <twinmem/mpi/particle_space.hpp>

#include "pattern/bounding_box_tree.hpp"

namespace twinmem::mpi::detail {

/// Throws `Error` if there can be no such space. Otherwise it gives a line for each thing that ranks must
/// agree on.
std::string describe(const ParticleSpace& space);

/// A box that is not empty.
struct OwnedBox {
  Bounds bounds;
  std::uint32_t rank;
  std::uint32_t index;  ///< among that rank's
};

/// This rank's boxes that are not empty. Throws `Error` for one whose faces are NaN or in the wrong order.
std::vector<OwnedBox> owned_boxes(std::span<const Bounds> boxes, const ParticleSpace& space, int rank);

/// The trees and limits that a `Partition` needs to find the owner of a position.
struct OwnerTrees {
  /// As `Coordinates::first` and `Coordinates::last`.
  struct Limits {
    double first;
    double last;
  };

  BoundingBoxTree owners;
  BoundingBoxTree owners_of_gaps;  ///< empty if all faces meet exactly
  std::array<Limits, 3> for_double = {};
  std::array<Limits, 3> for_float = {};
};

/// From the boxes of all ranks. Throws `Error` if one of this rank's overlaps another or leaves the space, by
/// more than rounding explains.
OwnerTrees map_owners(std::span<const OwnedBox> all, const ParticleSpace& space, int own_rank);

}  // namespace twinmem::mpi::detail
