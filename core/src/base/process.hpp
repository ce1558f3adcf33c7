// These functions deal with a process that forks, or that closes plug-ins.
#pragma once

#include <atomic>

#include <twinmem/export.hpp>

namespace twinmem::detail {

// It is not inline, since each shared library would then get a copy of its own.
[[gnu::visibility("hidden")]] extern std::atomic<bool> forked_in_unusable_state;

/// Returns true in a child of `fork` that inherited a GPU's context, or state that another thread was
/// changing. Such a child can only exit, so destructors and `release` do nothing in it.
inline bool unusable_after_fork() noexcept {
  return forked_in_unusable_state.load(std::memory_order_relaxed);
}

/// Makes `dlclose` leave in place the shared object that holds `code`. Handlers of signals, of exit and of
/// `MPI_Finalize` point into it, and the registry lives as long as the process.
TWINMEM_EXPORT void stay_loaded(const void* code) noexcept;

}  // namespace twinmem::detail
