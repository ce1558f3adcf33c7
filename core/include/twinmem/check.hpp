// Declares the one call by which a program speaks to check mode.
#pragma once

#include <ranges>

#include <twinmem/typed.hpp>

namespace twinmem {

/// Tells check mode that the program means the two sides of the block at `ptr` to hold different values.
/// Check mode then reports no forgotten sync of that block, and leaves its host side unprotected. `ptr` is
/// any address in either side, and a null one is ignored. `Config::sides_may_differ` does the same by label.
///
/// Throws `InvalidPointer` if no block is there, also outside check mode.
TWINMEM_EXPORT void let_sides_differ(const void* ptr);

/// Calls `let_sides_differ` for the block of `elements`, which is a span, a vector or an `Array`.
template <detail::Elements R>
void let_sides_differ(const R& elements) {
  if (std::ranges::size(elements) != 0) let_sides_differ(std::ranges::data(elements));
}

}  // namespace twinmem
