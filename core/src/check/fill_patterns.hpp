#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

#include "transfer/copier.hpp"

namespace twinmem::detail {

/// Fills memory on either side with a known byte, and later finds out which bytes have changed.
class FillPatterns {
 public:
  FillPatterns(Streams& streams, ScratchAllocator& scratch, Copier& copier)
      : streams_(streams), scratch_(scratch), copier_(copier) {}

  /// Describes memory whose bytes all have one value.
  struct Pattern {
    std::byte* first;
    std::size_t bytes;
    std::byte value;
  };

  // With no device, these two calls use the host. They wait for no earlier work, and are complete on return.
  void fill(std::span<const Pattern> patterns, std::optional<int> device);
  /// Returns the first byte that differs from its pattern, or null.
  const std::byte* first_change(std::span<const Pattern> patterns, std::optional<int> device);

  /// In stream order, counts the bytes of the uploads that lie in 4 KiB pages which the device has already,
  /// and passes that count to `counted`.
  void count_unchanged(std::span<const Copy> uploads, int device, const StreamRef& stream,
                       std::function<void(std::size_t)> counted);

 private:
  Streams& streams_;
  ScratchAllocator& scratch_;
  Copier& copier_;
};

}  // namespace twinmem::detail
