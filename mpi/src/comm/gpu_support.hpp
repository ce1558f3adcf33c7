#pragma once

#include <twinmem/export.hpp>

namespace twinmem::mpi::detail {

/// Whether the MPI that is running takes CUDA device addresses, with its settings as they are now. In doubt
/// it says no. MPI is asked only once.
TWINMEM_EXPORT bool mpi_takes_cuda_memory();

}  // namespace twinmem::mpi::detail
