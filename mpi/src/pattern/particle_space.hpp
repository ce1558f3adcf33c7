// Checks a `ParticleSpace` and the ranks' boxes in it, and builds the search trees that give the owner of a
// position.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <twinmem/mpi/particle_space.hpp>

#include "pattern/bounding_box_tree.hpp"

namespace twinmem::mpi::detail {

/// Returns the signature of `space`, with one line for each property that ranks must agree on. Throws `Error`
/// if the space is invalid.
std::string describe(const ParticleSpace& space);

/// Describes a box that is not empty, and the rank that owns it.
struct OwnedBox {
  Bounds bounds;
  std::uint32_t rank;
  std::uint32_t index;  ///< Indexes the boxes that `rank` passed.
};

/// Returns this rank's boxes that are not empty. Throws `Error` for a box whose faces are NaN or in the wrong
/// order.
std::vector<OwnedBox> owned_boxes(std::span<const Bounds> boxes, const ParticleSpace& space, int rank);

/// Holds the search trees and the limits that a `Partition` needs to find the rank that owns a position.
struct OwnerTrees {
  /// Holds the least and the greatest coordinate that count as inside the space on one axis, for
  /// `Coordinates::first` and `Coordinates::last`.
  struct Limits {
    double first;
    double last;
  };

  /// Holds the boxes as the ranks gave them.
  BoundingBoxTree owners;
  /// Holds the boxes with the gaps that rounding left between them closed. It is empty if all faces meet
  /// exactly.
  BoundingBoxTree owners_of_gaps;
  std::array<Limits, 3> for_double = {};
  std::array<Limits, 3> for_float = {};
};

/// Builds the trees from the boxes of all ranks. Throws `Error` if a box of this rank overlaps another box or
/// leaves the space, by more than rounding explains.
OwnerTrees build_owner_trees(std::span<const OwnedBox> all, const ParticleSpace& space, int own_rank);

}  // namespace twinmem::mpi::detail
