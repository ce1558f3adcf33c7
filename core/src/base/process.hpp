// What can happen to the process around the library: it forks, and it closes plug-ins.
#pragma once

#include <atomic>

namespace twinmem::detail {

inline constinit std::atomic<bool> state_lost_in_fork = false;

/// True in a child of `fork` that inherited a GPU's context, or books that another thread was changing. Such
/// a child can only exit, so destructors and `release` do nothing in it.
inline bool lost_in_fork() noexcept { return state_lost_in_fork.load(std::memory_order_relaxed); }

/// Makes `dlclose` leave in place the shared object that holds `code`. Handlers of signals, of exit and of
/// `MPI_Finalize` point into it, and the registry lives as long as the process.
void stay_loaded(const void* code) noexcept;

}  // namespace twinmem::detail
