// Declares twinmem's pooled Kokkos memory spaces, and includes the rest of its Kokkos interface.
//
// Each space behaves as one of Kokkos's own, or as `HostSpace` in a host-only Kokkos. A View in such a space
// can be passed wherever a View of the built-in space is taken. Making a View throws `OutOfMemory` if there
// is no room, and `Error` if Kokkos's kernels cannot use the memory of twinmem's backend.
#pragma once

#include <twinmem/kokkos/dual_view.hpp>
#include <twinmem/kokkos/hook.hpp>
#include <twinmem/kokkos/internals.hpp>
#include <twinmem/kokkos/views.hpp>
#include <twinmem/twinmem.hpp>

namespace twinmem::kokkos {

/// Behaves as `CudaSpace`, and allocates `Device` blocks from the pools.
using DeviceSpace = detail::Space<detail::Memory::Device>;
/// Behaves as `CudaHostPinnedSpace`, and allocates `Mapped` blocks from the pools.
using PinnedSpace = detail::Space<detail::Memory::Pinned>;
/// Behaves as `CudaUVMSpace`, and allocates `Unified` blocks from the pools.
using UnifiedSpace = detail::Space<detail::Memory::Unified>;
/// Behaves as `CudaSpace`, and allocates blocks that also have a host side. A new View is current on the
/// device.
using MirroredSpace = detail::Space<detail::Memory::Mirrored>;

}  // namespace twinmem::kokkos
