#pragma once

#include "core/runtime.hpp"
#include "mpi/handlers/arguments.hpp"

namespace twinmem::interpose {

/// Returns true if the MPI itself can make this call on contiguous device buffers.
bool mpi_takes_device_memory(const mpi::detail::Runtime& runtime, const Arguments& arguments);

/// Returns true for a message of a common predefined type, once MPI is known to be GPU-aware. Such a call
/// needs no query of the driver.
bool passes_through_wherever_it_is(const Arguments& arguments);

}  // namespace twinmem::interpose
