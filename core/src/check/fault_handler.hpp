#pragma once

#include <csignal>

namespace twinmem::detail {

/// Each of these returns true if the signal was check mode's own. `context` is the signal's `ucontext_t`.
struct FaultHandlers {
  /// Handles an access to a protected page, which is then tried again.
  bool (*on_fault)(const void* address, void* context) noexcept;
  /// Handles the end of a single step, or the signal of a watchpoint.
  bool (*on_trap)(const siginfo_t& info, void* context) noexcept;
};

/// Installs `handlers` for `SIGSEGV` and `SIGTRAP`, ahead of the current handlers, which get the signals that
/// `handlers` decline. Call this again whenever another library may have installed a handler of its own.
void install_fault_handlers(const FaultHandlers& handlers) noexcept;

/// Keeps the handler of `signal` from blocking `SIGSEGV`, with which a fault would end the process.
void allow_faults_in_handler(int signal) noexcept;

}  // namespace twinmem::detail
