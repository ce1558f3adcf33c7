// Declares the calls that choose a device, and `classify`.
#pragma once

#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

namespace twinmem {

/// Returns the number of devices that this process can use. The `cpu` backend counts as one device.
TWINMEM_EXPORT int device_count();

/// Returns the calling thread's current device. On the `cuda` backend, this is the device of `cudaGetDevice`.
TWINMEM_EXPORT int current_device();
/// Makes `device` the calling thread's current device, as `cudaSetDevice` does. Throws `Error` if there is no
/// such device.
TWINMEM_EXPORT void set_device(int device);

/// Returns the type of memory that `ptr` points into, whether or not twinmem allocated it. On the `cpu`
/// backend, all memory is `Pageable`.
TWINMEM_EXPORT MemoryType classify(const void* ptr);

}  // namespace twinmem
