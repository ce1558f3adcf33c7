#pragma once

#include <bit>
#include <cstdint>

namespace twinmem::mpi {

/// What a forward exchange writes into the ghosts beyond a wall. A staggered axis mirrors about its value on
/// the wall, which stays. `odd` and `constant` treat each number of an element alike, and need `float`,
/// `double` or integers of 32 or 64 bits that can hold their value; `odd` needs signed ones.
class Boundary {
 public:
  /// One for each function below.
  enum class Rule : std::uint8_t { Keep, Even, Odd, Nearest, Constant };

  /// As `keep`.
  constexpr Boundary() = default;

  /// Nothing, which is the default.
  static constexpr Boundary keep() { return {}; }
  /// The mirror image.
  static constexpr Boundary even() { return {Rule::Even, 0}; }
  /// `2 * about`, less the mirror image.
  static constexpr Boundary odd(double about = 0) { return {Rule::Odd, about}; }
  /// The last value inside.
  static constexpr Boundary nearest() { return {Rule::Nearest, 0}; }
  /// That value.
  static constexpr Boundary constant(double value) { return {Rule::Constant, value}; }

  /// Which function made it.
  constexpr Rule rule() const { return rule_; }
  /// What `odd` or `constant` was given.
  constexpr double value() const { return value_; }

  bool operator==(const Boundary& other) const {
    return rule_ == other.rule_ &&
           std::bit_cast<std::uint64_t>(value_) == std::bit_cast<std::uint64_t>(other.value_);
  }

 private:
  constexpr Boundary(Rule rule, double value) : rule_(rule), value_(value) {}

  Rule rule_ = Rule::Keep;
  double value_ = 0;
};

}  // namespace twinmem::mpi
