// Describes an array of any type, and decides whether the compiler's descriptor of it can be trusted.
#pragma once

#include <array>
#include <cstddef>

namespace twinmem::fortran {

/// Says whether a descriptor locates the elements of its array, and if not, why.
enum class DescriptorState : int {  // NOLINT(performance-enum-size): the module holds it as an int
  Valid,
  Empty,
  /// The array is outside the registry, and gfortran describes `u(1:-1)` exactly as it does an assumed-size
  /// array.
  EmptyOrAssumedSize,
  AssumedSize,
  /// The array is a component such as `p%x`, for which gfortran passes the address of `p`.
  Component,
  /// The array is a pointer to a component, whose address or stride gfortran may have lost.
  ComponentPointer,
  /// The argument is a scalar `c_ptr`.
  Address
};

/// Describes an array of any type, with the layout of `c_array` in twinmem_base.F90.
struct DescribedArray {
  static constexpr std::size_t max_rank = 15;

  void* data;
  std::size_t element_bytes;  ///< Holds the size of the dynamic type.
  std::array<std::ptrdiff_t, max_rank> extents;
  std::array<std::ptrdiff_t, max_rank> stride_bytes;
  int rank;
  int type;  ///< Holds a `CFI_type_t`.
  DescriptorState state;

  /// Returns the address of the first element, or the address that a `c_ptr` holds.
  void* address() const { return state == DescriptorState::Address ? *static_cast<void**>(data) : data; }
  bool empty() const {
    return state == DescriptorState::Empty || state == DescriptorState::EmptyOrAssumedSize;
  }
  /// Returns the array's size in bytes, or -1 if it has gaps.
  std::ptrdiff_t contiguous_bytes() const;
};

/// Throws `InvalidPointer` or `Error` unless the descriptor locates the elements. The message says what to
/// pass instead.
void require_known_elements(DescriptorState state);

/// Returns the address of an array's first element on `side`, or `first` itself for `TWINMEM_IN_PLACE`.
/// Returns null for an empty array. Throws `InvalidPointer` if the array has no such side, because memory
/// outside the registry could be a temporary that the compiler has already freed.
void* address_on(int side, void* first, DescriptorState state);

}  // namespace twinmem::fortran
