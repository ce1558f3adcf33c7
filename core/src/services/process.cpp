#include "services/process.hpp"

#include "base/process.hpp"
#include "front/runtime.hpp"

namespace twinmem::detail::services {

void stay_loaded(const void* code) noexcept { detail::stay_loaded(code); }

void before_each_trim(void (*release)() noexcept) noexcept { runtime().before_trim = release; }

}  // namespace twinmem::detail::services
