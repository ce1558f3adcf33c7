#pragma once

#include "mpi/handlers/staged_call.hpp"

namespace twinmem::interpose {

/// Packs the buffers of a call. If that takes a while, it meanwhile unpacks receives that have already
/// arrived, since the link to the GPU carries both directions at once. The waits for those receives then have
/// nothing to copy.
void pack_and_unpack_arrivals(const StagedCall& call);

}  // namespace twinmem::interpose
