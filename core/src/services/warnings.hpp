#pragma once

#include <string_view>

#include <twinmem/export.hpp>

#include "base/warnings.hpp"

namespace twinmem::detail::services {

/// Passes "twinmem: " and the parts to the warning handler, as one line.
TWINMEM_EXPORT void warn(std::string_view text, std::string_view more = {}) noexcept;

/// For destructors: runs `work`, turning a failure into a warning. Returns whether it succeeded.
template <class Work>
bool or_warn(std::string_view context, const Work& work) noexcept {
  return report_failure(context, work, warn);
}

}  // namespace twinmem::detail::services
