// These functions handle the calls that start and complete requests. Each returns MPI's result.
#pragma once

#include "mpi/handlers/pending_calls.hpp"

namespace twinmem::interpose {

/// Packs the buffers of persistent requests, and starts them.
int start_requests(Arguments& arguments);
/// Waits for requests or tests them, and unpacks all that have completed with one synchronisation of a
/// stream.
int complete_requests(Arguments& arguments);

}  // namespace twinmem::interpose
