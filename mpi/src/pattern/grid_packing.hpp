// Builds the copies that pack and unpack a halo exchange on a structured grid.
#pragma once

#include <span>

#include "pattern/pattern.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// Implements `Pattern::packing_list` for a structured grid.
PackingList grid_packing_list(const Subgrid& grid, std::span<const int> peers, const PackingRequest& request);

}  // namespace twinmem::mpi::detail
