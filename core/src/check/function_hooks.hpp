// Check mode puts functions of its own in front of some functions of other libraries, by rewriting the
// pointers through which the process's binaries call them. A system call or a peer's MPI gets an error from a
// protected page, and no fault, so those pages must be opened first. The pages must be closed again after the
// launches and the waits that the program makes without twinmem.
#pragma once

#include <cstdint>

namespace twinmem::detail {

/// Hooks the binaries that have been loaded since the last call. It is cheap if there are none.
void update_function_hooks() noexcept;

bool is_in_c_library(std::uintptr_t code) noexcept;
bool is_in_memcpy(std::uintptr_t code) noexcept;
/// Returns true if the CUDA driver is on this thread's stack, so that the thread must not call CUDA.
bool is_called_by_driver() noexcept;

}  // namespace twinmem::detail
