// Maps an element type to the type of number that sums and reductions operate on.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <twinmem/export.hpp>

namespace twinmem::detail {

/// Names the type of number that an element consists of. twinmem can copy an `Opaque` element, but cannot do
/// arithmetic on it.
enum class Scalar : std::uint8_t { Opaque, Float32, Float64, Int32, Int64, UInt32, UInt64 };

template <class T>
inline constexpr bool is_std_array = false;
template <class T, std::size_t N>
inline constexpr bool is_std_array<std::array<T, N>> = true;

template <class T>
concept Complex = requires(T value) {
  typename T::value_type;
  value.imag();
};

template <class T>
constexpr Scalar scalar_of() {
  constexpr bool wide = sizeof(T) == 8;
  if constexpr (std::is_array_v<T>) {
    return scalar_of<std::remove_all_extents_t<T>>();
  } else if constexpr (is_std_array<T> || Complex<T>) {
    return scalar_of<typename T::value_type>();
  } else if constexpr (!std::is_arithmetic_v<T> || (sizeof(T) != 4 && !wide)) {
    return Scalar::Opaque;
  } else if constexpr (std::is_floating_point_v<T>) {
    return wide ? Scalar::Float64 : Scalar::Float32;
  } else if constexpr (std::is_signed_v<T>) {
    return wide ? Scalar::Int64 : Scalar::Int32;
  } else {
    return wide ? Scalar::UInt64 : Scalar::UInt32;
  }
}

}  // namespace twinmem::detail
