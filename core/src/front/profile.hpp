// The MPI library reaches the report and the profile's page through these functions. They serve the newest
// runtime, and start none.
#pragma once

#include "profile/profile_page.hpp"
#include "report/message_statistics.hpp"

namespace twinmem::detail {

/// Returns null unless diagnostics are on. The object is never destroyed.
TWINMEM_EXPORT MessageStatistics* recorded_messages() noexcept;

/// Puts this rank's report on the page, if there is one.
TWINMEM_EXPORT void write_page(Ending ending) noexcept;

}  // namespace twinmem::detail
