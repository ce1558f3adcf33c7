// Adds doubles without rounding, as a reference for the library's sums.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace twinmem::test {

class ExactSum {
 public:
  /// `term` must be finite.
  void add(double term) {
    largest_ = std::max(largest_, std::abs(term));
    ++terms_;
    int exponent = 0;
    const auto mantissa = static_cast<std::uint64_t>(std::ldexp(std::frexp(std::abs(term), &exponent), 53));
    for (int bit = 0; bit < 53; ++bit) {
      if ((mantissa >> static_cast<unsigned>(bit)) % 2 == 1)
        counts_.at(static_cast<std::size_t>(exponent - 53 + bit - lowest_exponent)) += term < 0 ? -1 : 1;
    }
  }

  /// Checks the error that `Reduction::sum` promises.
  testing::AssertionResult allows(double result) const {
    if (!std::isfinite(result)) return testing::AssertionFailure() << "the sum is " << result;
    ExactSum difference = *this;
    difference.add(-result);
    const double exact = std::abs(value());
    const double allowed = std::nextafter(exact, HUGE_VAL) - exact + (std::ldexp(largest_, -80) * terms_);
    if (std::abs(difference.value()) <= allowed) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << result << " is off by " << difference.value() << ", beyond " << allowed;
  }

 private:
  static constexpr int lowest_exponent = -1130;

  /// Returns the sum to about one unit in its last place.
  double value() const {
    for (const std::int64_t sign : {1, -1}) {
      double magnitude = 0;
      std::int64_t carry = 0;
      for (int exponent = lowest_exponent; const std::int64_t count : counts_) {
        carry += sign * count;
        const std::int64_t bit = carry % 2 == 0 ? 0 : 1;
        carry = (carry - bit) / 2;
        if (bit == 1) magnitude += std::ldexp(1.0, exponent);
        ++exponent;
      }
      if (carry == 0) return static_cast<double>(sign) * magnitude;
    }
    return NAN;
  }

  std::array<std::int64_t, 2200> counts_ = {};  // It counts the terms' bits of each power of two.
  double largest_ = 0;
  double terms_ = 0;
};

}  // namespace twinmem::test
