#pragma once

#include "comm/calls.hpp"

namespace twinmem::mpi::detail {

/// Returns the rank in `MPI_COMM_WORLD` of a peer in `comm`, or -1 if it has none. The communicator remembers
/// the answers in an attribute. The function is thread-safe, and sends no message.
int world_rank_of(MPI_Comm comm, int peer);

}  // namespace twinmem::mpi::detail
