#include "services/warnings.hpp"

namespace twinmem::detail::services {

void warn(std::string_view text, std::string_view more) noexcept { detail::warn(text, more); }

}  // namespace twinmem::detail::services
