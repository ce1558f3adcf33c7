// A `Partial` is a sum, a minimum or a maximum over some of a field's values. Merging partials is associative
// and commutative to the last bit, so threads, patches and ranks may merge them in any order. The host and
// the kernels share these functions.
//
// A sum is binned, in the manner of Demmel and Nguyen's reproducible summation. The range of doubles is cut
// into fixed bins of 40 bits. Each term is split into one integer for each bin, and the integers are added
// exactly. A partial keeps only its *window*: the three bins that end with the highest bin that any term has
// reached. What a term puts in a bin does not depend on the window, so the bins that are left at the end have
// the same contents in any order. The lowest one rounds each term by at most 2^-80 times the largest term.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include <twinmem/export.hpp>

#include "base/box.hpp"

namespace twinmem::detail {

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

/// With 64-bit words, a sum has room for 2^23 terms. With `Int128`, it has room for any field.
template <class Word>
struct Partial {
  static constexpr std::uint32_t has_plus_infinity = 1;
  static constexpr std::uint32_t has_minus_infinity = 2;
  static constexpr std::uint32_t has_nan = has_plus_infinity | has_minus_infinity;
  /// A minimum or a maximum of no values has this in every word. No component has this number.
  static constexpr std::int64_t no_value = INT64_MAX;

  std::uint32_t window;    ///< This is the number of a sum's lowest bin.
  std::uint32_t specials;  ///< This says which of a sum's terms were not finite.
  /// A sum has its bins here, from the lowest up. A minimum or a maximum has the winner's `sort_key`, its
  /// position and its component, and the least of these triples wins.
  Word words[3];

  TWINMEM_PORTABLE static Partial empty(Combine combine) {
    const Word word = combine == Combine::Sum ? 0 : no_value;
    return {0, 0, {word, word, word}};
  }

  template <class Wider>
  TWINMEM_PORTABLE Partial<Wider> as() const {
    return {window, specials, {words[0], words[1], words[2]}};
  }

  /// Moves a sum's window up to `target`, and drops the bins below that.
  TWINMEM_PORTABLE void raise_window(std::uint32_t target) {
    for (std::uint32_t step = 0; step < 3 && window + step < target; ++step) {
      words[0] = words[1];
      words[1] = words[2];
      words[2] = 0;
    }
    if (window < target) window = target;
  }

  /// Returns true if this minimum or maximum wins against `other`.
  TWINMEM_PORTABLE bool beats(const Partial& other) const {
    if (words[0] != other.words[0]) return words[0] < other.words[0];
    return words[1] != other.words[1] ? words[1] < other.words[1] : words[2] < other.words[2];
  }

  TWINMEM_PORTABLE void merge(Combine combine, Partial other) {
    if (combine != Combine::Sum) {
      if (other.beats(*this)) *this = other;
      return;
    }
    raise_window(other.window);
    other.raise_window(window);
    specials |= other.specials;
    for (int bin = 0; bin < 3; ++bin) words[bin] += other.words[bin];
  }
};

/// Does what `std::bit_cast` does, which kernels cannot call.
template <class To, class From>
TWINMEM_PORTABLE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to = 0;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

namespace bins {

inline constexpr int bits = 40;
/// One unit of bin 0 is 2 to this power, so that bin holds the smallest denormals exactly.
inline constexpr int lowest_exponent = -1080;
/// Terms are scaled so that a unit of the window's lowest bin becomes 2 to this power. The factor is then a
/// normal double for every window.
inline constexpr int scaled_exponent = -100;
inline constexpr std::uint32_t not_finite = 2047;

/// Returns the biased exponent of `value`.
TWINMEM_PORTABLE inline std::uint32_t exponent_of(double value) {
  return static_cast<std::uint32_t>(same_bits<std::uint64_t>(value) >> 52U) & not_finite;
}

/// Returns the largest biased exponent of the terms that a window holds. Such a term is less than half a unit
/// of the bin above the window, and so puts nothing in that bin.
TWINMEM_PORTABLE inline std::uint32_t largest_exponent_in(std::uint32_t window) {
  constexpr std::uint32_t in_window_0 = lowest_exponent + (3 * bits) - 1 + 1022;
  return in_window_0 + (window * bits);
}

/// Returns the lowest window that holds a term with that biased exponent.
TWINMEM_PORTABLE inline std::uint32_t window_for(std::uint32_t exponent) {
  return exponent <= largest_exponent_in(0) ? 0 : (exponent - largest_exponent_in(0) + bits - 1) / bits;
}

TWINMEM_PORTABLE inline double power_of_two(int exponent) {
  return same_bits<double>(static_cast<std::uint64_t>(exponent + 1023) << 52U);
}

/// Moves the terms that are not finite into `sum.specials`, and returns the largest exponent of the others.
template <unsigned Count>
TWINMEM_PORTABLE std::uint32_t remove_specials(Partial<std::int64_t>& sum, double (&terms)[Count]) {
  using Sum = Partial<std::int64_t>;
  std::uint32_t largest = 0;
  for (double& term : terms) {
    if (exponent_of(term) == not_finite) {
      const auto pattern = same_bits<std::uint64_t>(term);
      const std::uint32_t infinity = pattern >> 63U == 0 ? Sum::has_plus_infinity : Sum::has_minus_infinity;
      sum.specials |= pattern << 12U == 0 ? infinity : Sum::has_nan;
      term = 0;
    }
    if (exponent_of(term) > largest) largest = exponent_of(term);
  }
  return largest;
}

}  // namespace bins

/// Adds `terms` to `sum`, and may change them. Arithmetic must round to nearest, and keep denormals.
template <unsigned Count>
TWINMEM_PORTABLE void add_terms(Partial<std::int64_t>& sum, double (&terms)[Count]) {
  std::uint32_t largest = 0;
  for (const double term : terms) {
    const auto upper_half = static_cast<std::uint32_t>(same_bits<std::uint64_t>(term) >> 32U) << 1U;
    largest = upper_half > largest ? upper_half : largest;
  }
  const std::uint32_t exponent = largest >> 21U;
  if (exponent > bins::largest_exponent_in(sum.window) || exponent == bins::not_finite)
    sum.raise_window(
        bins::window_for(exponent == bins::not_finite ? bins::remove_specials(sum, terms) : exponent));

  const int unit = bins::lowest_exponent + (bins::bits * static_cast<int>(sum.window));
  const double scale = bins::power_of_two(bins::scaled_exponent - unit);
  for (const double term : terms) {
    double rest = term * scale;
    for (int bin = 2; bin >= 0; --bin) {
      // The last bit of `shift` is the bin's unit, so the addition rounds to a whole number of units.
      const double shift = 1.5 * bins::power_of_two(bins::scaled_exponent + (bins::bits * bin) + 52);
      const double shifted = rest + shift;
      sum.words[bin] += same_bits<std::int64_t>(shifted) - same_bits<std::int64_t>(shift);
      rest -= shifted - shift;
    }
  }
}

/// Rounds the sum's bins to a double, with an error of barely over half a unit in the last place.
TWINMEM_PORTABLE inline double rounded_sum(const Partial<Int128>& sum) {
  using Sum = Partial<Int128>;
  if (sum.specials == Sum::has_nan) return same_bits<double>(std::uint64_t{0x7ff8} << 48U);
  if (sum.specials != 0) return sum.specials == Sum::has_plus_infinity ? HUGE_VAL : -HUGE_VAL;

  // Carrying leaves four digits, each of which a double holds exactly. Only the highest has a sign.
  double digits[4] = {};
  Int128 carry = 0;
  for (int bin = 0; bin < 3; ++bin) {
    carry += sum.words[bin];
    digits[bin] =
        static_cast<double>(static_cast<std::uint64_t>(carry) % (std::uint64_t{1} << unsigned{bins::bits}));
    carry >>= bins::bits;  // NOLINT(*-signed-bitwise): C++20 shifts negative numbers arithmetically
  }
  digits[3] = static_cast<double>(static_cast<std::int64_t>(carry));
  double total = 0;
  double lost = 0;  // This collects what the additions round away.
  for (int bin = 3; bin >= 0; --bin) {
    const double term = digits[bin] * bins::power_of_two(bins::bits * bin);
    const double next = total + term;
    lost += (total - next) + term;
    total = next;
  }
  // The unit may be too small for a double, but its square root is not.
  const double root =
      bins::power_of_two((bins::lowest_exponent + (bins::bits * static_cast<int>(sum.window))) / 2);
  return (total + lost) * root * root;
}

// A minimum or a maximum compares keys, of which the least wins. The `Int64` key of a `UInt64` has the top
// bit flipped.

// NOLINTBEGIN(*-signed-bitwise)
TWINMEM_PORTABLE inline std::int64_t sort_key(Combine combine, std::int64_t value) {
  return combine == Combine::Min ? value : ~value;
}

/// A NaN wins against every number, and -0 is less than +0.
TWINMEM_PORTABLE inline std::int64_t sort_key(Combine combine, double value) {
  const auto pattern = same_bits<std::int64_t>(value);
  const bool is_nan = (pattern & INT64_MAX) > same_bits<std::int64_t>(HUGE_VAL);
  return is_nan ? INT64_MIN : sort_key(combine, pattern < 0 ? pattern ^ INT64_MAX : pattern);
}

TWINMEM_PORTABLE inline double value_of_key(Combine combine, Scalar scalar, std::int64_t key) {
  const std::int64_t ordered = sort_key(combine, key);
  if (scalar == Scalar::UInt64) return static_cast<double>(static_cast<std::uint64_t>(ordered ^ INT64_MIN));
  if (scalar != Scalar::Float32 && scalar != Scalar::Float64) return static_cast<double>(ordered);
  if (key == INT64_MIN) return same_bits<double>(std::uint64_t{0x7ff8} << 48U);
  return same_bits<double>(ordered < 0 ? ordered ^ INT64_MAX : ordered);
}
// NOLINTEND(*-signed-bitwise)

/// Holds a partial as it passes between ranks. A rank without values need not know their type.
struct PartialResult {
  Partial<Int128> partial;
  Combine combine;
  Scalar scalar;

  TWINMEM_PORTABLE bool has_value() const { return partial.words[2] != Partial<Int128>::no_value; }

  TWINMEM_PORTABLE void merge(const PartialResult& other) {
    if (!has_value()) scalar = other.scalar;
    partial.merge(combine, other.partial);
  }

  TWINMEM_PORTABLE double result() const {
    if (combine == Combine::Sum) return rounded_sum(partial);
    if (!has_value()) return combine == Combine::Min ? HUGE_VAL : -HUGE_VAL;
    return value_of_key(combine, scalar, static_cast<std::int64_t>(partial.words[0]));
  }
};

}  // namespace twinmem::detail
