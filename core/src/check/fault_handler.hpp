#pragma once

namespace twinmem::detail {

/// Returns true if it has handled a fault at `address`, so that the access can be tried again. `code` is the
/// address of the faulting instruction.
using FaultHandler = bool (*)(const void* address, const void* code) noexcept;

/// Installs `handler` for `SIGSEGV`, ahead of the current handler, which gets the faults that `handler`
/// declines. Call this again whenever another library may have installed a handler of its own.
void install_fault_handler(FaultHandler handler) noexcept;

}  // namespace twinmem::detail
