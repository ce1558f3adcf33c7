#pragma once

#include <optional>

#include "findings.hpp"

namespace twinmem::info {

/// Initialises MPI, inspects every rank, and finalises MPI. It also times copies and exchanges if `measures`
/// is true. Only rank 0 gets the findings.
std::optional<Findings> inspect_all_ranks(bool measures);

}  // namespace twinmem::info
