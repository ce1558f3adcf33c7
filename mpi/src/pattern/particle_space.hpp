// Checking where particles may move, and which rank has which part of it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <twinmem/mpi/particle_space.hpp>

#include "pattern/hull_tree.hpp"

namespace twinmem::mpi::detail {

/// Throws `Error` if there can be no such space. Otherwise it gives a line for each thing that ranks must
/// agree on.
std::string describe(const ParticleSpace& space);

/// The positions that each box holds, for those that hold any. Throws `Error` for one that leaves the space.
std::vector<HullTree::Leaf> leaves_of(std::span<const Bounds> boxes, const ParticleSpace& space, int rank);

/// Throws `Error` if one of a rank's boxes shares a position with another in the tree, which has all.
void refuse_overlaps(std::span<const HullTree::Leaf> own, const HullTree& all, const ParticleSpace& space);

}  // namespace twinmem::mpi::detail
