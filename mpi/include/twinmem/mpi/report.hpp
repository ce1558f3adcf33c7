// Declares the report that covers all ranks of a communicator.
#pragma once

#include <mpi.h>

#include <twinmem/report.hpp>

namespace twinmem::mpi {

/// Combines the `twinmem::report()` of all ranks of `comm`, and returns the result on every rank. The call is
/// collective.
TWINMEM_EXPORT RanksReport report(MPI_Comm comm);

}  // namespace twinmem::mpi
