#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <twinmem/report.hpp>

#include "base/settings.hpp"

namespace twinmem::detail {

/// Returns the JSON that the page's scripts read for one rank, on one line and with no '<'. The report's
/// lists are shortened until the text has at most `most_bytes`, or until they are empty.
std::string rank_record(const Report& report, LauncherRank launch, std::string_view ending,
                        std::size_t most_bytes);

}  // namespace twinmem::detail
