// These functions find a `HaloPlan`'s neighbours, and throw `Error` unless their grids fit together.
#pragma once

#include <vector>

#include <twinmem/mpi/halo_plan.hpp>

#include "comm/collective.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

Subgrid cartesian_subgrid(Collective& collective, const Grid& grid);
Subgrid custom_subgrid(Collective& collective, const Grid& grid, const std::vector<Neighbours>& axes);

}  // namespace twinmem::mpi::detail
