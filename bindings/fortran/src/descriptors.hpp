// Describes an array of any type, and decides whether the compiler's descriptor of it can be trusted.
#pragma once

#include <array>
#include <cstddef>

namespace twinmem::fortran {

enum class DescriptorState : int {  // NOLINT(performance-enum-size): the module holds it as an int
  Sound,
  Empty,
  /// It is outside the registry, and gfortran describes `u(1:-1)` exactly as it does an assumed-size array.
  EmptyOrAssumedSize,
  AssumedSize,
  Component,         ///< such as `p%x`, of which gfortran passes the address of `p`
  ComponentPointer,  ///< a pointer to a component, whose address or stride gfortran may have lost
  Address            ///< a scalar `c_ptr`
};

/// As `c_array` in the module.
struct DescribedArray {
  static constexpr std::size_t most_dimensions = 15;

  void* data;
  std::size_t element_bytes;  ///< of the dynamic type
  std::array<std::ptrdiff_t, most_dimensions> extents;
  std::array<std::ptrdiff_t, most_dimensions> stride_bytes;
  int rank;
  int type;  ///< a `CFI_type_t`
  DescriptorState state;

  /// The address of the first element, or the address that a `c_ptr` holds.
  void* address() const { return state == DescriptorState::Address ? *static_cast<void**>(data) : data; }
  bool empty() const {
    return state == DescriptorState::Empty || state == DescriptorState::EmptyOrAssumedSize;
  }
  /// The array's size in bytes, or -1 if it has gaps.
  std::ptrdiff_t contiguous_bytes() const;
};

/// Throws `InvalidPointer` or `Error`, which says what to pass instead, unless the elements' places are
/// known.
void require_known_elements(DescriptorState state);

/// Returns where an array's first element is on a side, or its own address for `TWINMEM_IN_PLACE`; null if it
/// is empty. Throws `InvalidPointer` if it has no such side, since memory outside the registry could be a
/// temporary that has gone.
void* address_on(int side, void* first, DescriptorState state);

}  // namespace twinmem::fortran
