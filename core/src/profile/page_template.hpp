#pragma once

#include <string_view>

namespace twinmem::detail {

/// Returns page.html with its style sheet and scripts, as cmake/EmbedPage.cmake has joined them.
std::string_view page_template() noexcept;

}  // namespace twinmem::detail
