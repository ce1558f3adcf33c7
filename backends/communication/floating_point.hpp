#pragma once

#include <cfenv>

namespace twinmem::detail {

/// Keeps this thread's floating-point exceptions from trapping for a scope. It then restores the flags and
/// traps that it found, so the program does not see those of twinmem's own arithmetic.
class MaskedFloatingPoint {
 public:
  MaskedFloatingPoint() { std::feholdexcept(&before_); }
  MaskedFloatingPoint(const MaskedFloatingPoint&) = delete;
  MaskedFloatingPoint& operator=(const MaskedFloatingPoint&) = delete;
  ~MaskedFloatingPoint() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_ = {};
};

}  // namespace twinmem::detail
