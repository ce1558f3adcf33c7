// What the headers for other libraries' arrays and kernels need from core.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include <twinmem/call_site.hpp>
#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

namespace twinmem::detail {

struct Dimension {
  std::size_t count;
  std::ptrdiff_t stride_bytes;
};

/// An explicit sync of exactly the elements of a strided array. `origin` is the one whose indices are all
/// zero.
TWINMEM_EXPORT void sync_strided(Side to, const void* origin, std::size_t element_bytes,
                                 std::span<const Dimension> dimensions, Stream stream, CallSite site);

/// Throws `Error` unless `library`'s kernels can use twinmem's device memory. They run on that CUDA device,
/// which must be the current one; with none, on the host.
TWINMEM_EXPORT void require_backend_for(std::string_view library, std::optional<int> cuda_device);

/// A `Device` block for `library`'s kernels, which run on CUDA or on the host.
TWINMEM_EXPORT void* allocate_for(std::string_view library, bool on_cuda, std::size_t bytes,
                                  AllocOptions options);

}  // namespace twinmem::detail
