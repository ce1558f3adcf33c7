#pragma once

#include <cstddef>

#include "front/private_api.hpp"
#include "support/support.hpp"

namespace twinmem::test {

/// This program's `operator new` fails once, on this thread, after that many more calls; never if it is
/// negative.
long& allocations_until_failure() noexcept;
/// Bytes from `operator new` that have not been deleted.
std::size_t heap_bytes() noexcept;

inline bool bookkeeping_is_consistent() { return detail::runtime().blocks.queries().is_consistent(); }

/// `TEST_SOAK` asks for the long form of a test.
inline bool soaking() { return std::getenv("TEST_SOAK") != nullptr; }

}  // namespace twinmem::test
