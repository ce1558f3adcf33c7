// Says whether intercepted calls are served from the pools, or are only forwarded to the CUDA runtime.
#pragma once

#include <string_view>

namespace twinmem::interpose {

/// Records that the program has tried to allocate, for `any_allocation_seen`.
void note_allocation() noexcept;

/// Returns true while any thread has a stream capture open. The CUDA runtime must then see every call, so
/// that it can apply its rules for captures.
bool capture_is_open() noexcept;

/// Returns true if the pools may serve a new allocation or copy.
bool uses_pools() noexcept;

/// Forwards all later allocations and copies, and gives `reason` in a warning. The program can still free the
/// intercepted allocations that it holds.
void stop_using_pools(std::string_view reason) noexcept;

}  // namespace twinmem::interpose
