#pragma once

#include <cfenv>

namespace twinmem::detail {

/// Gives this thread the arithmetic of a kernel for a scope: it rounds to nearest, keeps denormals and never
/// traps. The scope then restores the modes and flags that it found, so the program does not see the
/// exceptions of twinmem's own arithmetic.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_ = {};
};

}  // namespace twinmem::detail
