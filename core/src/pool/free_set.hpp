#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "pool/extent.hpp"

namespace twinmem::detail {

/// Free extents by size: two-level segregated fit, with 32 bins for each doubling.
class FreeIndex {
 public:
  void insert(Extent& extent) noexcept {
    const std::size_t bin = bin_of(extent.pages);
    push_front(bins_[bin], extent);
    filled_[bin / word_bits] |= bit(bin % word_bits);
    filled_words_ |= bit(bin / word_bits);
  }

  void remove(const Extent& extent) noexcept {
    const std::size_t bin = bin_of(extent.pages);
    unlink(bins_[bin], extent);
    if (bins_[bin] != nullptr) return;
    filled_[bin / word_bits] &= ~bit(bin % word_bits);
    if (filled_[bin / word_bits] == 0) filled_words_ &= ~bit(bin / word_bits);
  }

  /// A close fit, or null if none is large enough. Takes constant time unless only its own bin can serve.
  Extent* fit(std::size_t pages) const noexcept {
    const std::size_t bin = bin_of(pages);
    Extent* candidate = bins_[bin];
    if (candidate != nullptr && candidate->pages >= pages) return candidate;
    if (Extent* const larger = first_after(bin)) return larger;
    while (candidate != nullptr && candidate->pages < pages) candidate = candidate->next;
    return candidate;
  }

  /// `visit` may remove the extent that it is given.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (Extent* extent : bins_) {
      while (extent != nullptr) {
        Extent* const next = extent->next;
        visit(*extent);
        extent = next;
      }
    }
  }

 private:
  static constexpr std::size_t word_bits = 64;
  static constexpr std::size_t words = 21;  // reaches past twice `max_bytes`

  static constexpr std::uint64_t bit(std::size_t index) { return std::uint64_t{1} << index; }
  static constexpr std::uint64_t bits_above(std::size_t index) { return ~std::uint64_t{1} << index; }
  static constexpr std::size_t lowest(std::uint64_t bits) {
    return static_cast<std::size_t>(std::countr_zero(bits));
  }

  static constexpr std::size_t bin_of(std::size_t pages) {
    const auto shift = static_cast<std::size_t>(std::bit_width(pages | 32U)) - 6;
    return (32 * shift) + (pages >> shift);
  }

  Extent* first_after(std::size_t bin) const noexcept {
    std::size_t word = bin / word_bits;
    std::uint64_t bits = filled_[word] & bits_above(bin % word_bits);
    if (bits == 0) {
      const std::uint64_t later = filled_words_ & bits_above(word);
      if (later == 0) return nullptr;
      word = lowest(later);
      bits = filled_[word];
    }
    return bins_[(word * word_bits) + lowest(bits)];
  }

  std::uint64_t filled_words_ = 0;
  std::array<std::uint64_t, words> filled_ = {};
  std::array<Extent*, words * word_bits> bins_ = {};
};

/// Free memory that is safe under one condition: for everyone, or once some stream has passed it.
/// Extents merge only within a set, so no memory ever waits for a stream that did not use it.
struct FreeSet {
  struct Held {
    Held(Extent* extent, std::byte* address, Ticket released) : piece{extent, address}, ticket(released) {}

    Piece piece;
    Ticket ticket;
  };

  std::size_t bytes = 0;
  std::array<std::vector<Held>, size_classes>
      small;  ///< unused in the clean set, whose slots are in their runs
  FreeIndex large;
};

}  // namespace twinmem::detail
