// This file decides when the buffers, mappings and communicators of destroyed plans and exchanges are freed.
//
// `cudaFree` and unmapping wait for every stream. Except in `trim` and `MPI_Finalize`, freeing therefore
// happens only while no stream may be waiting for a peer. As an exception, `Occasion::PlanChanges` ignores
// exchanges in graphs that the program has captured itself, since those may wait at any time.
#pragma once

#include <cstdint>

namespace twinmem::mpi::detail {

enum class Occasion : std::uint8_t {
  PlanChanges,  ///< a plan is made or destroyed, or has outgrown a buffer
  Bind,
  BoundExchangeEnds  ///< this may happen on a thread that must not call MPI
};

/// Returns true if a stream may be waiting for a peer. With `or_in_programs_graph`, that includes any
/// exchange in a graph that the program has captured itself.
bool any_stream_may_wait(bool or_in_programs_graph) noexcept;

/// Frees what is no longer in use. The call takes no longer when many exchanges exist.
void release_unused(Occasion occasion) noexcept;

/// Makes `MemoryManager::trim` and `MPI_Finalize` free what is no longer in use.
void release_unused_in_trim_and_finalize();

}  // namespace twinmem::mpi::detail
