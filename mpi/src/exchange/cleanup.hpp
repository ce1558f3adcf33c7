// This file decides when the buffers, mappings and communicators of destroyed plans and exchanges are freed.
//
// Giving memory back to the driver waits for every stream. Except in `trim` and `MPI_Finalize`, it therefore
// happens only while no stream may be waiting for a peer.
#pragma once

#include <cstdint>

namespace twinmem::mpi::detail {

enum class Occasion : std::uint8_t {
  PlanBeginsOrEnds,
  Bind,
  BoundExchangeEnds  ///< this may happen on a thread that must not call MPI
};

/// Frees what is no longer in use. It waits for no peer, and takes no longer when many exchanges exist.
void release_unused(Occasion occasion) noexcept;

/// Makes `MemoryManager::trim` and `MPI_Finalize` free what is no longer in use.
void release_unused_in_trim_and_finalize();

}  // namespace twinmem::mpi::detail
