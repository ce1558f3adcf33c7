// What can happen to the process around the library: it forks, and it closes plug-ins.
#pragma once

#include <atomic>

#include <twinmem/export.hpp>

namespace twinmem::detail {

// It is not inline, since each shared library would then get a copy of its own.
[[gnu::visibility("hidden")]] extern std::atomic<bool> state_lost_in_fork;

/// True in a child of `fork` that inherited a GPU's context, or books that another thread was changing. Such
/// a child can only exit, so destructors and `release` do nothing in it.
inline bool lost_in_fork() noexcept { return state_lost_in_fork.load(std::memory_order_relaxed); }

/// Makes `dlclose` leave in place the shared object that holds `code`. Handlers of signals, of exit and of
/// `MPI_Finalize` point into it, and the registry lives as long as the process.
TWINMEM_EXPORT void stay_loaded(const void* code) noexcept;

}  // namespace twinmem::detail
