// Implements the Fortran calls that take an array of any type. The module passes a description of the array,
// so the compiler makes no temporary copy of a section. The compiler may copy an expression, but the registry
// does not know the copy's address, and refuses it.
#include <utility>
#include <vector>

#include <twinmem/interop.hpp>

#include "arguments.hpp"
#include "descriptors.hpp"
#include "enumerations.hpp"

namespace {

using twinmem::detail::catch_as_status;
using twinmem::detail::Dimension;
using twinmem::fortran::Argument;
using twinmem::fortran::DescribedArray;
using twinmem::fortran::DescriptorState;

std::vector<Dimension> dimensions_of(const DescribedArray& array) {
  require_known_elements(array.state);
  if (array.empty()) return {{0, 0}};
  std::vector<Dimension> dimensions;
  for (std::size_t i = 0; std::cmp_less(i, array.rank); ++i)
    dimensions.push_back({static_cast<std::size_t>(array.extents.at(i)), array.stride_bytes.at(i)});
  return dimensions;
}

twinmem_region region_of(const DescribedArray& array) {
  require_known_elements(array.state);
  const std::ptrdiff_t bytes = array.contiguous_bytes();
  if (bytes < 0) {
    throw twinmem::Error(
        "twinmem: the section is not contiguous; only twinmem_to_device, twinmem_to_host and halo fields "
        "take one with gaps");
  }
  return {bytes == 0 ? nullptr : array.data, static_cast<std::size_t>(bytes)};
}

void* address_on_side(const DescribedArray& array, Argument side) {
  return address_on(*twinmem::fortran::read_scalar<int>(side, "side"), array.data, array.state);
}

}  // namespace

extern "C" {

twinmem_status twinmem_fortran_sync(twinmem_side to, const DescribedArray* array, twinmem_stream stream) {
  return catch_as_status([&] {
    twinmem::detail::sync_strided(twinmem::detail::from_c(to), array->data, array->element_bytes,
                                  dimensions_of(*array), twinmem::detail::stream_from(stream), {});
  });
}

/// Finds the address and the size of a contiguous array. An empty array gets a null address.
twinmem_status twinmem_fortran_region(const DescribedArray* array, twinmem_region* region) {
  return catch_as_status([&] { *region = region_of(*array); });
}

/// Finds the first byte of a contiguous array, or the address in a `c_ptr`, for a call on a whole block.
twinmem_status twinmem_fortran_start_address(const DescribedArray* array, const void** start) {
  return catch_as_status(
      [&] { *start = array->state == DescriptorState::Address ? array->address() : region_of(*array).data; });
}

/// Returns an address in the array's block.
void* twinmem_fortran_address(const DescribedArray* array) { return array->address(); }

/// Returns the device address of the first element, or null if the descriptor does not locate that element.
void* twinmem_fortran_device_ptr(const DescribedArray* array) {
  const bool unknown =
      array->state == DescriptorState::Component || array->state == DescriptorState::ComponentPointer;
  return unknown ? nullptr : twinmem_device_ptr(array->address());
}

twinmem_status twinmem_fortran_fill(const DescribedArray* array, Argument side, const DescribedArray* value,
                                    twinmem_stream stream) {
  void* to = nullptr;
  std::size_t bytes = 0;
  const twinmem_status status = catch_as_status([&] {
    bytes = region_of(*array).bytes;
    if (value->rank != 0 || value->type != array->type || value->element_bytes != array->element_bytes)
      throw twinmem::Error("twinmem: twinmem_fill takes one value, of the array's own type and kind");
    to = address_on_side(*array, side);
  });
  if (status != TWINMEM_SUCCESS || to == nullptr) return status;
  return twinmem_fill(to, bytes / value->element_bytes, value->element_bytes, value->data, stream);
}

twinmem_status twinmem_fortran_copy(const DescribedArray* to, Argument to_side, const DescribedArray* from,
                                    Argument from_side, twinmem_stream stream) {
  return catch_as_status([&] {
    const std::size_t bytes = region_of(*to).bytes;
    if (const std::size_t given = region_of(*from).bytes; given != bytes)
      throw twinmem::Error(
          fmt::format("twinmem: twinmem_copy of {} bytes into an array of {}", given, bytes));
    if (to->type != from->type && to->type != CFI_type_struct && from->type != CFI_type_struct)
      throw twinmem::Error(
          "twinmem: twinmem_copy converts nothing, so its arrays must be of one type and kind");
    twinmem::detail::copy_bytes(address_on_side(*to, to_side), address_on_side(*from, from_side), bytes,
                                twinmem::detail::stream_from(stream), {});
  });
}

/// Returns the length of the backend's name, or zero if twinmem cannot start. `twinmem_backend` then reports
/// the failure.
int twinmem_fortran_backend_name_length() {
  const char* name = "";
  return twinmem_backend(&name) == TWINMEM_SUCCESS ? static_cast<int>(std::strlen(name)) : 0;
}

/// Stores an error that the Fortran module has found as this thread's last error, and returns its status.
twinmem_status twinmem_fortran_set_error(const char* reason) {
  return catch_as_status([&] { throw twinmem::Error(fmt::format("twinmem: {}", reason)); });
}
}
