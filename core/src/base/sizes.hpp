#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <twinmem/memory_manager.hpp>

namespace twinmem::detail {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;
inline constexpr std::size_t gib = 1024 * mib;
inline constexpr std::size_t huge_page = 2 * mib;

inline constexpr int max_devices = 64;

/// This size is more than any address space holds, and small enough that rounding it up cannot overflow.
inline constexpr std::size_t max_bytes = std::size_t{1} << 56U;

constexpr std::size_t divide_up(std::size_t value, std::size_t unit) { return (value + unit - 1) / unit; }
constexpr std::size_t round_up(std::size_t value, std::size_t unit) { return divide_up(value, unit) * unit; }

inline std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

inline std::byte* aligned_up(void* memory, std::size_t alignment) {
  return static_cast<std::byte*>(memory) + ((0 - address_of(memory)) & (alignment - 1));
}

/// Throws `OutOfMemory` if the product overflows.
inline std::size_t checked_product(std::size_t count, std::size_t size) {
  std::size_t product = 0;
  if (__builtin_mul_overflow(count, size, &product)) throw_size_overflow(count, size);
  return product;
}

/// Returns text such as "800 B" or "1.5 GiB".
TWINMEM_EXPORT std::string format_bytes(std::size_t bytes);

}  // namespace twinmem::detail
