// These functions format `Report::messages`.
#pragma once

#include <string>
#include <vector>

#include <twinmem/message_report.hpp>

#include "base/json.hpp"

namespace twinmem::detail {

Json json_of(const std::vector<MessageReport>& messages);
/// Returns a table that begins with a blank line, or no text if there are no messages.
std::string table_of(const std::vector<MessageReport>& messages);

}  // namespace twinmem::detail
