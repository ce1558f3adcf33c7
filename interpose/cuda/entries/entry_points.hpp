// These functions give a caller of `dlsym` twinmem's entry point in place of an intercepted driver function.
#pragma once

namespace twinmem::interpose::cuda {

/// Returns true if `look_up_driver_symbol` must answer this call of `dlsym`.
bool needs_own_lookup(void* handle, const char* symbol) noexcept;
/// Returns what `dlsym` would without twinmem, except that it replaces the driver's function with its entry
/// point.
void* look_up_driver_symbol(void* handle, const char* symbol) noexcept;

}  // namespace twinmem::interpose::cuda
