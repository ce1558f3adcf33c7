#include "descriptors.hpp"

#include <ISO_Fortran_binding.h>

#include <algorithm>
#include <span>
#include <utility>

#include "enumerations.hpp"

namespace twinmem::fortran {

std::ptrdiff_t DescribedArray::contiguous_bytes() const {
  if (empty()) return 0;
  auto bytes = static_cast<std::ptrdiff_t>(element_bytes);
  for (std::size_t i = 0; std::cmp_less(i, rank); ++i) {
    if (extents.at(i) > 1 && stride_bytes.at(i) != bytes) return -1;
    bytes *= extents.at(i);
  }
  return bytes;
}

void require_known_elements(DescriptorState state) {
  switch (state) {
    case DescriptorState::AssumedSize:
      throw Error(
          "twinmem: an assumed-size array has no known end; pass a section of it. gfortran describes two "
          "other arrays in the same way: give an empty section an upper bound that is one below its lower, "
          "and pass an array whose last upper bound is -1 as u(:)");
    case DescriptorState::Component:
      throw InvalidPointer(
          "twinmem: the array is one component of an array of structures, whose address gfortran does not "
          "pass; pass the whole structures, or a pointer to the whole component (x => p%x)");
    case DescriptorState::ComponentPointer:
      throw Error(
          "twinmem: the array looks like a pointer to a component, whose address or stride gfortran can get "
          "wrong. Such a pointer must be of an intrinsic type, and cover a whole block of the registry; "
          "otherwise pass the whole structures. Pass a class(*) array inside 'select type'");
    case DescriptorState::Address:
      throw Error("twinmem: a c_ptr has no size; make an array of it with c_f_pointer, and pass that");
    default:
      return;
  }
}

void* address_on(int side, void* first, DescriptorState state) {
  constexpr int in_place = TWINMEM_DEVICE + 1;  // This is `TWINMEM_IN_PLACE`, which only Fortran has.
  const bool own_address = side == in_place;
  const Side copy = own_address ? Side::Host : detail::from_number<twinmem_side>(side);
  require_known_elements(
      own_address && state == DescriptorState::EmptyOrAssumedSize ? DescriptorState::AssumedSize : state);
  if (state != DescriptorState::Valid) return nullptr;
  if (own_address) return first;
  if (void* const address = detail::side_ptr(first, copy)) return address;
  throw InvalidPointer(
      "twinmem: an array has no such side; allocate it with twinmem, or adopt it. If it is in the registry, "
      "the compiler has passed a temporary copy, as it does of an expression, a vector subscript or a "
      "component. Give TWINMEM_IN_PLACE only for an array of your own that is no such copy");
}

}  // namespace twinmem::fortran

/// Describes a `class(*)` argument from its C descriptor, which compilers other than gfortran fill correctly.
extern "C" void twinmem_fortran_describe_array(const CFI_cdesc_t* given, bool is_c_ptr,
                                               twinmem::fortran::DescribedArray* array) {
  using twinmem::fortran::DescriptorState;
  *array = {given->base_addr, given->elem_len, {}, {}, +given->rank, +given->type, DescriptorState::Valid};
  const std::span dimensions(&given->dim[0], static_cast<std::size_t>(array->rank));
  std::ranges::transform(dimensions, array->extents.begin(), &CFI_dim_t::extent);
  std::ranges::transform(dimensions, array->stride_bytes.begin(), &CFI_dim_t::sm);
  if (is_c_ptr) {
    array->state = DescriptorState::Address;
  } else if (given->elem_len == 0 || std::ranges::count(dimensions, 0, &CFI_dim_t::extent) != 0) {
    array->state = DescriptorState::Empty;
  } else if (!dimensions.empty() && dimensions.back().extent == -1) {
    array->state = DescriptorState::AssumedSize;
  }
}
