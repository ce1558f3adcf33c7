#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "transfer/copier.hpp"

namespace twinmem::detail {

/// Fills memory on either side with a known value, and later finds out which bytes have changed.
class FillPatterns {
 public:
  FillPatterns(Streams& streams, ScratchAllocator& scratch, Copier& copier)
      : streams_(streams), scratch_(scratch), copier_(copier) {}

  /// Describes memory that repeats one value. If the value's two bytes differ, the size is even, and the
  /// pattern cannot be looked for.
  struct Pattern {
    std::byte* first;
    std::size_t bytes;
    std::uint16_t value;
  };

  // With no device, these two calls use the host. They wait for no earlier work, and are complete on return.
  void fill(std::span<const Pattern> patterns, std::optional<int> device);
  /// Returns the first byte that differs from its pattern, or null.
  const std::byte* first_change(std::span<const Pattern> patterns, std::optional<int> device);

 private:
  Streams& streams_;
  ScratchAllocator& scratch_;
  Copier& copier_;
};

}  // namespace twinmem::detail
