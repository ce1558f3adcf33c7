// This file decides when the buffers, mappings and communicators of destroyed plans and exchanges are freed.
//
// `cudaFree` and unmapping wait for every stream. Except in `trim` and `MPI_Finalize`, freeing therefore
// happens only while no stream may be waiting for a peer. As an exception, making or destroying a plan
// ignores exchanges in graphs that the program has captured itself, since those may wait at any time.
#pragma once

#include <cstdint>

namespace twinmem::mpi::detail {

enum class Occasion : std::uint8_t {
  PlanBeginsOrEnds,
  Bind,
  BoundExchangeEnds  ///< this may happen on a thread that must not call MPI
};

/// Frees what is no longer in use. The call takes no longer when many exchanges exist.
void release_unused(Occasion occasion) noexcept;

/// Makes `MemoryManager::trim` and `MPI_Finalize` free what is no longer in use.
void release_unused_in_trim_and_finalize();

}  // namespace twinmem::mpi::detail
