#pragma once

#include <mpi.h>

#include <twinmem/report.hpp>

namespace twinmem::mpi {

/// Every rank's `twinmem::report()` in one, which every rank gets. Collective.
TWINMEM_EXPORT RanksReport report(MPI_Comm comm);

}  // namespace twinmem::mpi
