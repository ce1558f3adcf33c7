// These functions turn the CUDA runtime's errors into exceptions, and say when it may no longer be called.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <initializer_list>
#include <string_view>

namespace twinmem::detail::cuda {

inline constinit std::atomic<bool> exit_begun = false;

/// Returns true once the process is exiting. The runtime may then have shut down, so no CUDA call is made.
inline bool is_unloading() noexcept { return exit_begun.load(std::memory_order_relaxed); }

/// Registers the exit handler that makes `is_unloading` true. Handlers run in reverse order, so this must
/// follow anything that can make CUDA register a handler of its own.
void watch_for_exit();
/// Calls `watch_for_exit` once for each device, after a call that has created its context.
void watch_for_exit_after_context(int device);
/// Returns what `is_unloading` returns, and warns that work is being skipped if that is true.
bool warn_if_unloading();

/// Clears the last-error slot, and returns a status that is one of `expected`. Throws `Error` for any other.
cudaError_t failed(std::string_view name, cudaError_t status,
                   std::initializer_list<cudaError_t> expected = {});

}  // namespace twinmem::detail::cuda
