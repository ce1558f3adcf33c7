#pragma once

#include "mpi/handlers/buffer_location.hpp"

namespace twinmem::interpose {

/// Does the work of `MPI_Pack` or `MPI_Unpack` with one kernel, if both buffers are on one device and the
/// packed buffer has room. Returns false, and does nothing, for any other call.
bool try_pack_on_device(const Arguments& arguments, const CallBuffers& buffers,
                        const BufferLocations& locations);

}  // namespace twinmem::interpose
