#include "services/process.hpp"

#include "base/process.hpp"

namespace twinmem::detail::services {

void stay_loaded(const void* code) noexcept { detail::stay_loaded(code); }

}  // namespace twinmem::detail::services
