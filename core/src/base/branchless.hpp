#pragma once

#include <cstdint>

namespace twinmem::detail {

/// Computes `test != 0 ? value : otherwise` with a conditional move, for choices that no predictor could
/// learn.
template <class T>
[[gnu::always_inline]] inline T unless_zero(std::uint64_t test, T value, T otherwise) noexcept {
  // The compiler must not know where the three come from, or it moves that work into branches.
  asm volatile("" : "+r"(test), "+r"(value), "+r"(otherwise));
  return __builtin_expect_with_probability(test != 0, true, 0.5) ? value : otherwise;
}

}  // namespace twinmem::detail
