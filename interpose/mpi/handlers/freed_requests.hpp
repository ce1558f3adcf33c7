// A program may free a request that is still active. MPI is still using the staged buffers of such a request,
// so twinmem keeps the request and completes it.
#pragma once

#include "mpi/handlers/pending_calls.hpp"

namespace twinmem::interpose {

/// Handles `MPI_Request_free`, and returns MPI's result.
int free_request(Arguments& arguments);

/// Tests the requests that the program has freed, and unpacks those that have completed. A program learns
/// from some later call that such a receive is over, so every intercepted call ends with this one.
void complete_freed_requests() noexcept;

}  // namespace twinmem::interpose
