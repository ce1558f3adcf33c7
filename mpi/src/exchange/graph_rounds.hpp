// A `Graph` replays only the device's work. For each bound exchange that it has captured, the graph therefore
// keeps an object that repeats the host's part at every launch: the checks, the ordering after the exchange's
// previous call, and telling the progress thread how many rounds are coming.
#pragma once

#include <memory>

#include "exchange/bound_state.hpp"

namespace twinmem::mpi::detail {

/// Adds the phases to the `Graph` that this thread is making. The exchange must have a stream driver.
void capture_in_graph(const std::shared_ptr<BoundState>& bound, Phases phases, const StreamRef& stream);

}  // namespace twinmem::mpi::detail
