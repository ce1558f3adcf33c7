// Reads numbers, logicals and strings from Fortran. The module passes them by descriptor, so that they may be
// of any kind, whatever a program's default kind is. An absent argument is a null pointer.
#pragma once

#include <ISO_Fortran_binding.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "enumerations.hpp"

namespace twinmem::fortran {

using Argument = const CFI_cdesc_t*;

/// Returns the value of a scalar. `T` is `int`, `std::int64_t` or `std::size_t` for an integer, `bool` for a
/// logical, or `double` for a real or an integer. Throws `Error`, with the argument's `name`, for another
/// type or rank, or for a number that `T` cannot hold.
template <class T>
T read_present_scalar(const CFI_cdesc_t& argument, std::string_view name);

/// Calls `read_present_scalar`, or returns nothing if the argument is absent.
template <class T>
[[gnu::always_inline]] inline std::optional<T> read_scalar(Argument argument, std::string_view name) {
  return argument == nullptr ? std::nullopt : std::optional(read_present_scalar<T>(*argument, name));
}

/// Converts an integer that holds a `CEnum`, whose first value stands in for an absent argument. Throws
/// `Error` if the integer is out of range.
template <class CEnum>
auto read_enumerator(Argument argument, std::string_view name) {
  return detail::from_number<CEnum>(read_scalar<int>(argument, name).value_or(0));
}

/// Returns the number of elements in an array of rank 0 to 2. Throws `Error` for a higher rank.
std::size_t size_of(const CFI_cdesc_t& array, std::string_view name);

/// Does what `read_array` does, but fills `values`, which must have `size_of(array)` elements.
template <class Values>
void read_elements(const CFI_cdesc_t& array, Values&& values, std::string_view name);

/// Returns the elements of an array of rank 0 to 2 in Fortran's order, or none if the argument is absent.
/// Throws `Error` for a higher rank, another type, or a number that `T` cannot hold.
template <class T>
std::vector<T> read_array(Argument argument, std::string_view name);

/// Stores `values` in a list of integers of any kind. Throws `Error` for another type or size, or for a
/// number that the kind cannot hold.
void write_array(const CFI_cdesc_t& array, std::span<const int> values, std::string_view name);

/// Returns the address of an element of an array of rank 0 to 2. The indices count from 0.
void* element_address(const CFI_cdesc_t& array, std::size_t row, std::size_t column = 0);

/// Returns a string without its trailing blanks, or an empty string if the argument is absent.
std::string_view read_text(Argument argument);

/// Returns the extent of a dimension, which is 1 beyond the argument's rank, and 0 if the argument is absent.
std::size_t extent_of(Argument argument, std::size_t dimension);

}  // namespace twinmem::fortran
