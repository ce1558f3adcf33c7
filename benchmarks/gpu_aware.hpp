#pragma once

#include <twinmem/mpi.hpp>

namespace bench {

inline bool mpi_is_gpu_aware() {
  try {
    const twinmem::mpi::IndexPlan trial(MPI_COMM_SELF, twinmem::mpi::SendsOnly{},
                                        {.transport = twinmem::Transport::Direct});
    return true;
  } catch (const twinmem::Error&) {
    return false;
  }
}

}  // namespace bench
