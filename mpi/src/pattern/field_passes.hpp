// Groups a call's reductions into passes over its fields, and turns the owned values into the boxes that a
// pass reads.
#pragma once

#include <vector>

#include "pattern/owned_values.hpp"

namespace twinmem::mpi::detail {

/// Returns the passes of the request's reductions. The request's last field holds their partials.
std::vector<ReductionPass> passes_of(const PackingRequest& request, const Ownership& ownership);

}  // namespace twinmem::mpi::detail
