// These functions put the program's own MPI calls in the report, with one row for each function.
#pragma once

#include "comm/meters.hpp"
#include "mpi/handlers/arguments.hpp"

namespace twinmem::interpose {

/// Returns null unless diagnostics are on. If the environment asks for a report or a profile, the first call
/// starts twinmem.
detail::MessageStatistics* statistics_of_calls() noexcept;

/// Makes the call with `make_call`, and measures it if it communicates.
int measure_call(detail::MessageStatistics& statistics, Arguments& arguments, int (*make_call)(Arguments&));

}  // namespace twinmem::interpose
