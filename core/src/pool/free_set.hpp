#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "pool/extent.hpp"
#include "pool/slab_class.hpp"

namespace twinmem::detail {

/// Indexes free extents by size, with a two-level segregated fit that has 32 bins for each doubling.
class FreeIndex {
 public:
  void insert(Extent& extent) noexcept {
    const std::size_t bin = bin_of(extent.pages);
    push_front(bins_[bin], extent);
    filled_[bin / word_bits] |= bit(bin % word_bits);
    filled_words_ |= bit(bin / word_bits);
  }

  void remove(Extent& extent) noexcept {
    const std::size_t bin = bin_of(extent.pages);
    unlink(bins_[bin], extent);
    filled_[bin / word_bits] &= ~bit_if(bins_[bin] == nullptr, bin % word_bits);
    filled_words_ &= ~bit_if(filled_[bin / word_bits] == 0, bin / word_bits);
  }

  bool empty() const noexcept { return filled_words_ == 0; }

  /// Returns a close fit, or null if no extent is from `pages` to about `most` pages long. It takes constant
  /// time unless only the request's own bin can serve.
  Extent* fit(std::size_t pages, std::size_t most = max_bytes) const noexcept {
    if (empty()) return nullptr;
    const std::size_t bin = bin_of(pages);
    Extent* candidate = bins_[bin];
    if (candidate != nullptr && candidate->pages >= pages) return candidate;
    if (Extent* const larger = first_after(bin); larger != nullptr && larger->pages <= most) return larger;
    while (candidate != nullptr && candidate->pages < pages) candidate = candidate->next;
    return candidate;
  }

  /// `visit` may remove the extent that it is given.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (std::uint64_t words_left = filled_words_; words_left != 0; words_left &= words_left - 1) {
      const std::size_t word = lowest(words_left);
      for (std::uint64_t left = filled_[word]; left != 0; left &= left - 1) {
        for (Extent* next = bins_[(word * word_bits) + lowest(left)]; next != nullptr;)
          visit(*std::exchange(next, next->next));
      }
    }
  }

 private:
  static constexpr std::size_t word_bits = 64;
  static constexpr std::size_t words = 21;  // The bins reach past twice `max_bytes`.

  static constexpr std::uint64_t bit(std::size_t index) { return std::uint64_t{1} << index; }
  static constexpr std::uint64_t bit_if(bool set, std::size_t index) {
    return static_cast<std::uint64_t>(set) << index;
  }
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

/// Holds free memory that is safe under one condition: it is ready for everyone, or it waits for one stream.
/// Extents merge only within a set, so no memory ever waits for a stream that did not use it.
struct FreeSet {
  struct FreeSlot {
    FreeSlot(Extent* extent, std::byte* address, ReleaseNumber released)
        : memory{extent, address}, release(released) {}

    Allocation memory;
    ReleaseNumber release;
  };

  FreeIndex& index_for(const Extent& extent) {
    return large[extent.whole_slab() ? whole_slabs : extent.slab_class];
  }

  /// Returns a range in a slab of the right class, or else an idle slab that suits that class, or else null.
  Extent* fit(std::size_t pages) const noexcept {
    const std::size_t slab_class = slab_class_of(pages);
    Extent* const shared = slab_class == whole_slabs ? nullptr : large[slab_class].fit(pages);
    return shared != nullptr ? shared : large[whole_slabs].fit(pages, most_slab_pages(pages));
  }

  /// `visit` may remove the extent that it is given.
  template <class Visit>
  void for_each_extent(const Visit& visit) const {
    for (const FreeIndex& index : large) index.for_each(visit);
  }

  std::size_t bytes = 0;
  /// The ready set does not use these, since its slots are marked in their runs.
  std::array<std::vector<FreeSlot>, size_classes> small;
  /// There is an index for the ranges of each slab class, and a last one for slabs that are wholly free.
  std::array<FreeIndex, whole_slabs + 1> large;
};

}  // namespace twinmem::detail
