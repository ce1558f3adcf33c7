// Finds where the ranks of a `HaloPlan` lie in the whole domain, from their cells and face neighbours.
#pragma once

#include <array>
#include <span>

#include "pattern/owned_values.hpp"

namespace twinmem::mpi::detail {

/// Every rank learns this of every other.
struct RankFaces {
  std::array<int, 3> cells;
  FaceNeighbours neighbours;
};

/// Returns the placement of `own_rank`. The domain starts at its lower wall, or on a periodic axis at the
/// first cell of the lowest rank. Ranks that no path joins form separate domains.
GridPlacement place_rank(std::span<const RankFaces> all, int own_rank);

}  // namespace twinmem::mpi::detail
