// Pooled memory spaces, a hook for unmodified Views, mirrors as Views, and a DualView.
#pragma once

#include <twinmem/kokkos/dual_view.hpp>
#include <twinmem/kokkos/hook.hpp>
#include <twinmem/kokkos/internals.hpp>
#include <twinmem/kokkos/views.hpp>
#include <twinmem/twinmem.hpp>

namespace twinmem::kokkos {

// Each behaves as the built-in space that it names; with a host-only Kokkos, as `HostSpace`. Its Views can be
// passed where that space's are taken.

/// `CudaSpace`, pooled.
using DeviceSpace = detail::Space<detail::Memory::Device>;
/// `CudaHostPinnedSpace`, pooled.
using PinnedSpace = detail::Space<detail::Memory::Pinned>;
/// `CudaUVMSpace`, pooled.
using UnifiedSpace = detail::Space<detail::Memory::Unified>;
/// `CudaSpace`, pooled, with a host mirror in the registry. A new View is current on the device.
using MirroredSpace = detail::Space<detail::Memory::Mirrored>;

}  // namespace twinmem::kokkos
