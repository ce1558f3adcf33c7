// The module passes an array's descriptor, so the compiler makes no temporary of a section. It may of an
// expression or of one component of an array, but the registry does not know such an address, and refuses it.
#include <atomic>
#include <vector>

#include <twinmem/interop.hpp>

#include "arguments.hpp"
#include "crossing.hpp"
#include "descriptors.hpp"
#include "services/warnings.hpp"

namespace {

using twinmem::detail::Dimension;
using twinmem::detail::for_c;
using twinmem::fortran::Argument;
using twinmem::fortran::Facts;
using twinmem::fortran::Verdict;

std::vector<Dimension> dimensions_of(const CFI_cdesc_t& array, const Facts& facts) {
  const Verdict verdict = judge(array, facts);
  static std::atomic<bool> warned = false;
  if (verdict == Verdict::EmptyOrAssumedSize && !warned.exchange(true)) {
    twinmem::detail::services::warn(
        "an array was taken for an empty section, though gfortran describes an assumed-size array in the "
        "same way; "
        "if it is one, nothing was done with it, so pass a section of it");
  }
  if (verdict == Verdict::Empty || verdict == Verdict::EmptyOrAssumedSize) return {{0, 0}};
  if (verdict != Verdict::Sound)
    throw twinmem::Error(fmt::format("twinmem: the array is refused: {}", objection_to(verdict)));
  std::vector<Dimension> dimensions;
  for (const CFI_dim_t& dim : std::span(&array.dim[0], static_cast<std::size_t>(array.rank))) {
    dimensions.push_back({static_cast<std::size_t>(dim.extent), dim.sm});
  }
  return dimensions;
}

void* on_side(const twinmem_region& region, Argument side) {
  return twinmem::fortran::address_on(*twinmem::fortran::scalar_in<int>(side, "side"), region.data,
                                      region.bytes == 0);
}

}  // namespace

extern "C" {

twinmem_status twinmem_fortran_sync(twinmem_side to, const CFI_cdesc_t* array, const Facts* facts,
                                    twinmem_stream stream) {
  return for_c([&] {
    twinmem::detail::sync_strided(twinmem::detail::side_from(to), array->base_addr, array->elem_len,
                                  dimensions_of(*array, *facts), twinmem::detail::stream_from(stream), {});
  });
}

/// The bytes of a contiguous array; null if it has none.
twinmem_status twinmem_fortran_region(const CFI_cdesc_t* array, const Facts* facts, twinmem_region* region) {
  return for_c([&] {
    std::size_t bytes = array->elem_len;
    for (const Dimension& dimension : dimensions_of(*array, *facts)) {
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

void* twinmem_fortran_address(const CFI_cdesc_t* array) { return array->base_addr; }

twinmem_status twinmem_fortran_fill(Argument array, const twinmem_region* region, Argument side,
                                    Argument value, twinmem_stream stream) {
  void* to = nullptr;
  const twinmem_status status = for_c([&] {
    if (value->rank != 0 || value->type != array->type || value->elem_len != array->elem_len)
      throw twinmem::Error("twinmem: twinmem_fill takes one value, of the array's own type and kind");
    to = on_side(*region, side);
  });
  if (status != TWINMEM_SUCCESS || to == nullptr) return status;
  return twinmem_fill(to, region->bytes / value->elem_len, value->elem_len, value->base_addr, stream);
}

twinmem_status twinmem_fortran_copy(const twinmem_region* to, Argument to_side, const twinmem_region* from,
                                    Argument from_side, twinmem_stream stream) {
  return for_c([&] {
    if (to->bytes != from->bytes)
      throw twinmem::Error(
          fmt::format("twinmem: twinmem_copy of {} bytes into an array of {}", from->bytes, to->bytes));
    twinmem::detail::copy_bytes(on_side(*to, to_side), on_side(*from, from_side), to->bytes,
                                twinmem::detail::stream_from(stream), {});
  });
}

/// Zero if twinmem cannot start, which the call that asks for the name then reports.
int twinmem_fortran_backend_name_length() {
  const char* name = "";
  return twinmem_backend(&name) == TWINMEM_SUCCESS ? static_cast<int>(std::strlen(name)) : 0;
}

/// Keeps a complaint of the module's as the last error.
twinmem_status twinmem_fortran_refuse(const char* reason) {
  return for_c([&] { throw twinmem::Error(fmt::format("twinmem: {}", reason)); });
}
}
