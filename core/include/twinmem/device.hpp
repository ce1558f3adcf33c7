#pragma once

#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

namespace twinmem {

/// The `cpu` backend counts as one device.
TWINMEM_EXPORT int device_count();

/// The calling thread's device. On `cuda` it is the one that `cudaGetDevice` and `cudaSetDevice` see.
TWINMEM_EXPORT int current_device();
TWINMEM_EXPORT void set_device(int device);

/// Works for any pointer, twinmem's or not. On `cpu` all memory is pageable.
TWINMEM_EXPORT MemoryType classify(const void* ptr);

}  // namespace twinmem
