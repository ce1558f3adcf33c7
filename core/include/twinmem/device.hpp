#pragma once

#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

namespace twinmem {

/// How many devices this process sees. The `cpu` backend counts as one.
TWINMEM_EXPORT int device_count();

/// The calling thread's device. On `cuda` it is the one that `cudaGetDevice` and `cudaSetDevice` see.
TWINMEM_EXPORT int current_device();
/// Makes it the calling thread's. Throws `Error` if there is no such device.
TWINMEM_EXPORT void set_device(int device);

/// What `ptr` points into. It works for any pointer, twinmem's or not. On `cpu` all memory is pageable.
TWINMEM_EXPORT MemoryType classify(const void* ptr);

}  // namespace twinmem
