// The module passes an array's descriptor, so the compiler makes no temporary of a section. It may of an
// expression or of one component of an array, but the registry does not know such an address, and refuses it.
#include <ISO_Fortran_binding.h>

#include <vector>

#include <twinmem/interop.hpp>

#include "crossing.hpp"

namespace {

using twinmem::detail::Dimension;
using twinmem::detail::for_c;

/// `elements` is Fortran's `size`: the descriptor alone cannot tell an empty array from an assumed-size one.
std::vector<Dimension> dimensions_of(const CFI_cdesc_t& array, std::ptrdiff_t elements) {
  if (elements < 0)
    throw twinmem::Error("twinmem: an assumed-size array has no known end; pass a section of it");
  if (elements == 0) return {{0, 0}};
  std::vector<Dimension> dimensions;
  for (const CFI_dim_t& dim : std::span(&array.dim[0], static_cast<std::size_t>(array.rank))) {
    dimensions.push_back({static_cast<std::size_t>(dim.extent), dim.sm});
  }
  return dimensions;
}

}  // namespace

extern "C" {

twinmem_status twinmem_fortran_sync(twinmem_side to, const CFI_cdesc_t* array, std::ptrdiff_t elements,
                                    twinmem_stream stream) {
  return for_c([&] {
    twinmem::detail::sync_strided(twinmem::detail::side_from(to), array->base_addr, array->elem_len,
                                  dimensions_of(*array, elements), stream, {});
  });
}

/// The bytes of a contiguous array; null if it has none.
twinmem_status twinmem_fortran_region(const CFI_cdesc_t* array, std::ptrdiff_t elements,
                                      twinmem_region* region) {
  return for_c([&] {
    std::size_t bytes = array->elem_len;
    for (const Dimension& dimension : dimensions_of(*array, elements)) {
      if (dimension.count > 1 && dimension.stride_bytes != static_cast<std::ptrdiff_t>(bytes)) {
        throw twinmem::Error(
            "twinmem: the section is not contiguous; only twinmem_to_device, twinmem_to_host and halo fields "
            "take one with gaps");
      }
      bytes *= dimension.count;
    }
    *region = {bytes == 0 ? nullptr : array->base_addr, bytes};
  });
}

void* twinmem_fortran_device_ptr(const CFI_cdesc_t* array) { return twinmem_device_ptr(array->base_addr); }

/// Keeps a complaint of the module's as the last error.
twinmem_status twinmem_fortran_refuse(const char* reason) {
  return for_c([&] { throw twinmem::Error(fmt::format("twinmem: {}", reason)); });
}
}
