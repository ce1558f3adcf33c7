// Declares the functions that twinmem's Kokkos and Thrust headers call in the core library.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include <twinmem/call_site.hpp>
#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

namespace twinmem::detail {

/// Describes one axis of a strided array.
struct Dimension {
  std::size_t count;
  std::ptrdiff_t stride_bytes;
};

/// Copies exactly the elements of a strided array to side `to`. `origin` is the element whose indices are all
/// zero.
TWINMEM_EXPORT void sync_strided(Side to, const void* origin, std::size_t element_bytes,
                                 std::span<const Dimension> dimensions, Stream stream, CallSite site);

/// Throws `Error` unless the kernels of `library` can use twinmem's device memory. Those kernels run on
/// `cuda_device`, which must be the current device, or on the host if `cuda_device` is empty.
TWINMEM_EXPORT void require_backend_for(std::string_view library, std::optional<int> cuda_device);

/// Allocates a `Device` block for the kernels of `library`. They run on CUDA if `on_cuda` is true, and
/// otherwise on the host.
TWINMEM_EXPORT void* allocate_for(std::string_view library, bool on_cuda, std::size_t bytes,
                                  AllocOptions options);

}  // namespace twinmem::detail
