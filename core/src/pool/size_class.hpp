#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/sizes.hpp"
#include "registry/page_map.hpp"

namespace twinmem::detail {

/// Small blocks come in multiples of 256 B up to 2 KiB, and then in four sizes for each doubling up to 32
/// KiB.
inline constexpr std::size_t size_classes = 24;
inline constexpr std::size_t max_run_slots = 64;

// Sizes come in no order, so neither `class_bytes` nor `class_of` has a branch to mispredict.

inline constexpr auto bytes_of_classes = [] {
  std::array<std::uint32_t, size_classes> table = {};
  for (std::uint32_t i = 0; i < size_classes; ++i)
    table[i] = (i < 8 ? i + 1 : (5 + (i % 4)) << ((i / 4) - 1)) * std::uint32_t{granule_bytes};
  return table;
}();

constexpr std::size_t class_bytes(std::size_t size_class) { return bytes_of_classes[size_class]; }

/// Returns a size's class. Beyond the largest class, it goes on counting four for each doubling.
constexpr std::size_t class_of(std::size_t bytes) {
  const std::size_t last_granule = (bytes - 1) / granule_bytes;
  const auto shift = static_cast<std::size_t>(std::bit_width(last_granule | 4U)) - 3;
  return (4 * shift) + (last_granule >> shift);
}

/// Returns the number of slots in a run. It is a power of two, so that the run fills whole pages exactly.
constexpr std::size_t run_slots(std::size_t size_class) {
  return std::min(max_run_slots, std::bit_floor(128 * kib / class_bytes(size_class)));
}

/// Describes a size as the heap serves it, which is with a slot in a run or with whole pages.
struct Request {
  /// `bytes` is from 1 to `max_bytes`, and `align` is a power of two no larger than that.
  constexpr Request(std::size_t bytes, std::size_t align) : exact_bytes(bytes), alignment(align) {
    // Classes are multiples of the largest power of two that divides any size rounded to them.
    const std::size_t padded = (bytes + align - 1) & ~(align - 1);
    if (padded <= max_small_bytes && align <= page_bytes) {
      size_class = class_of(padded);
    } else {
      pages = divide_up(bytes + (align > page_bytes ? align - page_bytes : 0), page_bytes);
    }
  }

  constexpr bool small() const { return pages == 0; }
  constexpr std::size_t bytes() const { return small() ? class_bytes(size_class) : pages * page_bytes; }
  /// Returns the size of the free range that can serve the request.
  constexpr std::size_t extent_bytes() const { return small() ? bytes() * run_slots(size_class) : bytes(); }

  constexpr std::size_t extent_pages() const { return extent_bytes() / page_bytes; }

  std::size_t exact_bytes;
  std::size_t alignment;
  std::size_t size_class = 0;
  std::size_t pages = 0;
};

}  // namespace twinmem::detail
