// These functions combine a box's values with those at its destination. The host and the kernels share them,
// so that both give the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <twinmem/export.hpp>
#include <twinmem/scalar.hpp>

#include "base/box.hpp"

namespace twinmem::detail {

/// Calls `work` with a value of the type.
template <class Work>
TWINMEM_PORTABLE void with_scalar(Scalar scalar, const Work& work) {
  switch (scalar) {
    case Scalar::Float32:
      return work(float{});
    case Scalar::Float64:
      return work(double{});
    case Scalar::Int32:
      return work(std::int32_t{});
    case Scalar::Int64:
      return work(std::int64_t{});
    case Scalar::UInt32:
      return work(std::uint32_t{});
    case Scalar::UInt64:
      return work(std::uint64_t{});
    default:
      return;
  }
}

/// Returns 0 for `Opaque`.
TWINMEM_PORTABLE inline std::size_t scalar_bytes(Scalar scalar) {
  std::size_t bytes = 0;
  with_scalar(scalar, [&](auto value) { bytes = sizeof value; });
  return bytes;
}

/// Returns the sum, minimum or maximum of two floating-point numbers. The result has the same bits for either
/// order of the two, and on the host as on a device: every NaN becomes the same quiet one, and -0 is less
/// than +0.
template <class T>
TWINMEM_PORTABLE T combined_reals(Combine combine, T first, T second) {
  using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  constexpr auto quiet_nan = static_cast<Bits>(sizeof(T) == 8 ? 0x7ff8000000000000 : 0x7fc00000);
  constexpr Bits sign = ~(~Bits{0} >> 1U);
  constexpr Bits infinity = quiet_nan & (quiet_nan << 1U) & ~sign;
  const auto bits_of = [](T value) {
    Bits bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    return bits;
  };
  const auto is_nan = [](Bits bits) { return (bits & ~sign) > infinity; };
  // Comparing the bits raises no floating-point exception for a NaN.
  const auto order_of = [](Bits bits) { return (bits & sign) != 0 ? ~bits : bits | sign; };

  Bits result = bits_of(combine == Combine::Sum ? first + second : first);
  if (combine != Combine::Sum && !is_nan(result)) {
    const Bits other = bits_of(second);
    if (is_nan(other) || (order_of(other) < order_of(result)) == (combine == Combine::Min)) result = other;
  }
  if (is_nan(result)) result = quiet_nan;
  T value = 0;
  std::memcpy(&value, &result, sizeof value);
  return value;
}

template <class T>
TWINMEM_PORTABLE T combined(Combine combine, T first, T second) {
  if constexpr (std::is_integral_v<T>) {
    using Wrapping = std::make_unsigned_t<T>;
    if (combine == Combine::Sum)
      return static_cast<T>(static_cast<Wrapping>(first) + static_cast<Wrapping>(second));
    return (combine == Combine::Min ? second < first : second > first) ? second : first;
  } else {
    return combined_reals(combine, first, second);
  }
}

/// Returns `total - value`. For integers the total is a whole number, and the result wraps around.
template <class T>
TWINMEM_PORTABLE T reflected(double total, T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(static_cast<std::int64_t>(total)) -
                          static_cast<std::uint64_t>(value));
  } else {
    return static_cast<T>(total - static_cast<double>(value));
  }
}

/// Returns the new value of a number that a box combines.
template <class T>
TWINMEM_PORTABLE T combined(const BoxCopy& box, const T& old, const T& source) {
  if (box.combine == Combine::Fill) return static_cast<T>(box.operands.values[0]);
  if (box.combine != Combine::Reflect) return combined(box.combine, old, source);
  T value = source;
  for (std::size_t i = 0; i < Operands::most; ++i) {  // A fixed count keeps the box in registers.
    if (i < box.operand_count) value = reflected(box.operands.values[i], value);
  }
  return value;
}

template <class T>
TWINMEM_PORTABLE T& value_at(void* base, const Place& place, std::size_t plane, std::size_t row,
                             std::size_t index) {
  return reinterpret_cast<T*>(static_cast<char*>(base) + (place.offset + (plane * place.plane_stride) +
                                                          (row * place.row_stride)))[index];
}

/// Folds the values numbered `first`, `first + step` and so on of a box without row lists. It reads `Depth`
/// of them before it writes one, so that on a device their latencies overlap.
template <class Index, unsigned Depth = 1>
TWINMEM_PORTABLE void combine_share(const BoxCopy& box, void* to, void* from, Index first, Index step) {
  with_scalar(box.scalar, [&](auto zero) {
    using T = decltype(zero);
    const auto width = static_cast<Index>(box.shape.row_bytes / sizeof(T));
    const auto rows = static_cast<Index>(box.shape.rows);
    const Index values = width * rows * static_cast<Index>(box.shape.planes);
    for (Index start = first; start < values; start += Depth * step) {
      T* results[Depth] = {};
      T sources[Depth] = {};
      for (unsigned k = 0; k < Depth; ++k) {
        const Index i = start + (k * step);
        if (i >= values) continue;
        const Index row = i / width % rows;
        const Index plane = i / width / rows;
        results[k] = &value_at<T>(to, box.to, plane, row, i % width);
        if (box.combine != Combine::Fill) sources[k] = value_at<T>(from, box.from, plane, row, i % width);
      }
      for (unsigned k = 0; k < Depth; ++k) {
        if (results[k] != nullptr) *results[k] = combined(box, *results[k], sources[k]);
      }
    }
  });
}

}  // namespace twinmem::detail
