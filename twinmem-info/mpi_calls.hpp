#pragma once

#include <vector>

#include "findings.hpp"

namespace twinmem::info {

/// Makes a few MPI calls on device buffers from this rank to itself, as a program under twinmem-run would,
/// and says what was staged. The result is empty if the backend has no device, or the build has no
/// twinmem-run.
std::vector<MpiCall> try_mpi_calls();

}  // namespace twinmem::info
