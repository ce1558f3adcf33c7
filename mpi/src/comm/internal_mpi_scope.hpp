#pragma once

#include "core/types.hpp"

namespace twinmem::mpi::detail {

/// Marks a scope in which this thread's MPI calls are twinmem's own. Under `twinmem-run`, such calls go
/// straight to MPI: they are not staged, and they unpack nothing on the program's behalf.
using InternalMpiScope = InternalCallScope<struct MpiLibrary>;

}  // namespace twinmem::mpi::detail
