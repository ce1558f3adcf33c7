// Finding a `HaloPlan`'s neighbours. Both calls are for use inside `collectively`, and throw unless all fit
// together.
#pragma once

#include <vector>

#include <twinmem/mpi/halo_plan.hpp>

#include "comm/communicator.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

Subgrid cartesian_subgrid(const Communicator& comm, const Grid& grid);
Subgrid custom_subgrid(const Communicator& comm, const Grid& grid, const std::vector<Neighbours>& axes);

}  // namespace twinmem::mpi::detail
