// The interposer serves a program's own CUDA allocations from the pools through these functions. Using them
// leaves the program free to call `initialize` later, with any settings.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

#include "backend/stream_ref.hpp"

namespace twinmem::detail::intercepted {

/// Returns memory on the current device, or pinned memory. Returns null if the driver must serve the request,
/// because the budget has no room, pooling is off, the backend is not `cuda`, or the caller is a pool's
/// upstream or the work of a `Graph`.
TWINMEM_EXPORT void* allocate(Side side, std::size_t bytes, std::size_t alignment);

struct Description {
  const void* first;
  Side side;
  bool starts_slab;  ///< The block starts one of the driver's allocations, so an IPC handle opens at `first`.
};

/// Describes the intercepted allocation that holds the address, if there is one.
TWINMEM_EXPORT std::optional<Description> find(const void* ptr);
/// Returns true if the address is in a pool's slab, whether it is in use or not.
TWINMEM_EXPORT bool is_pooled(const void* ptr);
/// Does nothing unless an intercepted allocation starts at `first`.
TWINMEM_EXPORT void set_label(const void* first, std::string_view label);

// These two return false unless an intercepted allocation starts at `first`.
/// Waits for the device as `cudaFree` does, and frees the allocation.
TWINMEM_EXPORT bool free(const void* first);
/// Frees an allocation whose last use is ordered on `stream` or, with no stream, may be on any.
TWINMEM_EXPORT bool free_after(const void* first, NativeStream stream);

/// Frees the current device's intercepted allocations and empties the pools, before that device is reset.
TWINMEM_EXPORT void before_device_reset();
/// Gives the driver all memory that the pools are not using.
TWINMEM_EXPORT void trim_pools();
/// Returns a lower bound on the current device's memory that `trim_pools` would free.
TWINMEM_EXPORT std::size_t idle_device_bytes();

/// Returns the destination's side if the copy is between pageable memory and an intercepted device
/// allocation, and `copy` would be faster than the driver.
TWINMEM_EXPORT std::optional<Side> destination_of_faster_copy(const void* to, const void* from,
                                                              std::size_t bytes);
/// Makes such a copy. It waits for no earlier work, and is complete on return.
TWINMEM_EXPORT void copy(Side destination, void* to, const void* from, std::size_t bytes);

}  // namespace twinmem::detail::intercepted
