#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

#include "transfer/copier.hpp"

namespace twinmem::detail {

/// Writes known bytes to memory on either side, and finds out what has changed.
class Painter {
 public:
  Painter(Streams& streams, ScratchSource& scratch, Copier& copier)
      : streams_(streams), scratch_(scratch), copier_(copier) {}

  /// Bytes of one colour.
  struct Stripe {
    std::byte* first;
    std::size_t bytes;
    std::byte colour;
  };

  // With no device, the host does it. Both are ordered after nothing, and complete on return.
  void paint(std::span<const Stripe> stripes, std::optional<int> device);
  /// The first byte that is not its stripe's colour, or null.
  const std::byte* first_change(std::span<const Stripe> stripes, std::optional<int> device);

  /// In stream order, counts the bytes of those copies whose pages hold the same at both ends already.
  void count_unchanged(std::span<const Copy> uploads, int device, const StreamRef& stream,
                       std::function<void(std::size_t)> counted);

 private:
  Streams& streams_;
  ScratchSource& scratch_;
  Copier& copier_;
};

}  // namespace twinmem::detail
