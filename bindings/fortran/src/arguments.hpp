// Numbers and text from Fortran. The module takes them by descriptor, so that they may be of any kind,
// whatever a program's default is. An argument that is absent is null.
#pragma once

#include <ISO_Fortran_binding.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace twinmem::fortran {

using Argument = const CFI_cdesc_t*;

// These throw `Error`, with the argument's name, for another type or rank, or a number that `T` cannot hold.

/// `T` is `int`, `std::int64_t` or `std::size_t`; `bool` for a logical; or `double`, which also takes
/// integers.
template <class T>
T given_scalar(const CFI_cdesc_t& argument, std::string_view name);

template <class T>
[[gnu::always_inline]] inline std::optional<T> scalar_in(Argument argument, std::string_view name) {
  return argument == nullptr ? std::nullopt : std::optional(given_scalar<T>(*argument, name));
}

/// In array element order. Empty if it is absent.
template <class T>
std::vector<T> array_in(Argument argument, std::string_view name);

/// Without the blanks that pad a variable.
std::string_view text_in(Argument argument);

/// Zero if it is absent, and 1 beyond its rank.
std::size_t extent_of(Argument argument, std::size_t dimension);

}  // namespace twinmem::fortran
