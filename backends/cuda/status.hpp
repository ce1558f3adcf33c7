// What the CUDA runtime's answers mean, and when it may no longer be asked.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <initializer_list>
#include <string_view>

namespace twinmem::detail::cuda {

inline constinit std::atomic<bool> exit_begun = false;

/// From then on no CUDA call is made: the runtime's own teardown may have run.
inline bool exiting() noexcept { return exit_begun.load(std::memory_order_relaxed); }

/// Exit handlers run last first, so call this after anything that can make CUDA register its own.
void watch_for_exit();

/// Clears the last-error slot, and returns a status that is one of `expected`. Throws `Error` for any other.
cudaError_t failed(std::string_view name, cudaError_t status,
                   std::initializer_list<cudaError_t> expected = {});

}  // namespace twinmem::detail::cuda
