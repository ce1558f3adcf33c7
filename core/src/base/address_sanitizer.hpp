// These functions tell AddressSanitizer which pooled host memory is free. They are weak, so they also work if
// only the program was built with the sanitizer.
#pragma once

#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void*, std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*,
                                                                             std::size_t);
}
// NOLINTEND(readability-identifier-naming)

namespace twinmem::detail {

inline bool address_sanitizer_present() { return __asan_poison_memory_region != nullptr; }

}  // namespace twinmem::detail
