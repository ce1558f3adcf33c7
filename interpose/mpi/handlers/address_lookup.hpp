// These functions tell device addresses from host addresses. They start neither CUDA nor twinmem, so a
// program that gives MPI only host buffers can still fork, choose its device, or call `initialize`
// afterwards. They keep no record of addresses, so memory may be freed and come back as another kind.
#pragma once

#include <cstdint>

#include "core/runtime.hpp"

namespace twinmem::interpose {

/// Returns false if the process has neither loaded the CUDA driver nor started the `sim` backend.
bool may_have_device_memory() noexcept;

/// Says what kind of memory is at an address. Pinned memory on the heap or the stack counts as pageable.
mpi::detail::Location location_at(std::uintptr_t address);

}  // namespace twinmem::interpose
