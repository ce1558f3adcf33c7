#pragma once

#include <optional>

#include "findings.hpp"

namespace twinmem::info {

/// Starts MPI, looks at every rank, and ends MPI. Only rank 0 gets the findings.
std::optional<Findings> survey_ranks(bool measures);

}  // namespace twinmem::info
