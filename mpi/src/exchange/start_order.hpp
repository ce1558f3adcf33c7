// Within one capture, each start of a bound exchange follows the start before it.
//
// CUDA may run the branches of a graph one after the other, in any order, since it cannot see an order that
// only flags express. Two ranks could then each wait in a branch that the other has put last.
#pragma once

#include "comm/calls.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

/// Makes the captured stream follow the latest start in its capture.
void follow_previous_start(const StreamRef& stream);
/// Records the start that has just been put on the captured stream, as the latest in its capture.
void mark_start(const StreamRef& stream);

}  // namespace twinmem::mpi::detail
