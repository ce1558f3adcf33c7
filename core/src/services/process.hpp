#pragma once

#include <twinmem/export.hpp>

namespace twinmem::detail::services {

/// Makes `dlclose` leave in place the shared object that holds `code`, since a handler points into it.
TWINMEM_EXPORT void stay_loaded(const void* code) noexcept;

/// Makes `MemoryManager::trim` call `release` first. A later call replaces the function.
TWINMEM_EXPORT void before_each_trim(void (*release)() noexcept) noexcept;

}  // namespace twinmem::detail::services
