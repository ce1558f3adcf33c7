#pragma once

namespace twinmem::detail {

/// Says whether a fault at `address` was expected and the access can be tried again. `code` is the
/// instruction.
using FaultHandler = bool (*)(const void* address, const void* code) noexcept;

/// Puts `handler` before whatever handles segmentation faults now, which gets those that it declines. Call it
/// again whenever another library may have put its own first.
void catch_faults(FaultHandler handler) noexcept;

}  // namespace twinmem::detail
