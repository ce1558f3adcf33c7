// Defines the boundary conditions that a halo exchange can apply at a wall (a non-periodic boundary).
#pragma once

#include <bit>
#include <cstdint>

#include <twinmem/export.hpp>

namespace twinmem::mpi {

/// Says what a forward exchange writes into the ghosts beyond a wall. On a staggered axis, values are
/// reflected about the value on the wall, which does not change. `odd` and `constant` treat each number of an
/// element alike. Both need `float`, `double` or integers of 32 or 64 bits that can hold their value, and
/// `odd` needs a signed type.
class Boundary {
 public:
  /// Names the rules: `keep`, `even`, `odd`, `nearest` and `constant`.
  enum class Rule : std::uint8_t { Keep, Even, Odd, Nearest, Constant };

  /// Makes the rule `keep`.
  constexpr Boundary() = default;

  /// Leaves the ghosts unchanged, which is the default.
  static constexpr Boundary keep() { return {}; }
  /// Fills each ghost with the value that it reflects across the wall.
  static constexpr Boundary even() { return {Rule::Even, 0}; }
  /// Fills each ghost with `2 * about` minus the reflected value.
  static constexpr Boundary odd(double about = 0) { return {Rule::Odd, about}; }
  /// Fills each ghost with the last value inside the wall.
  static constexpr Boundary nearest() { return {Rule::Nearest, 0}; }
  /// Fills each ghost with `value`.
  static constexpr Boundary constant(double value) { return {Rule::Constant, value}; }

  /// Returns the rule of this boundary.
  constexpr Rule rule() const { return rule_; }
  /// Returns the argument that `odd` or `constant` was given.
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
