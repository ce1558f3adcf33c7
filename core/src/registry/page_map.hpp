#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/branchless.hpp"
#include "base/metadata_arena.hpp"
#include "base/sizes.hpp"

namespace twinmem::detail {

struct Record;

/// Names the block that last owned a piece of memory. Slots are never freed.
using Slot = std::atomic<Record*>;

inline constexpr std::size_t page_bytes = 16 * kib;
inline constexpr std::size_t granule_bytes = 256;
inline constexpr std::size_t max_small_bytes = 32 * kib;

/// Maps an address to a record through a radix tree. Readers take no lock and write nothing; writers exclude
/// each other.
///
/// Entries are hints: release leaves them as they are, so a reader checks that the record it reaches holds
/// the address. The inside of a large block takes one coarse entry for every 16 pages.
class PageMap {
 public:
  static constexpr std::size_t coarse_bytes = 256 * kib;

  PageMap();
  PageMap(const PageMap&) = delete;
  PageMap& operator=(const PageMap&) = delete;
  ~PageMap();

  /// Makes the tables for a range, so that mapping inside it cannot fail.
  void prepare(const void* first, std::size_t bytes);

  /// Points every page that the range touches at one record.
  void map(const void* first, std::size_t bytes, Record& record) noexcept;

  /// Divides whole pages evenly among consecutive slots.
  void map_run(const void* first, std::size_t bytes, const Slot* slots, std::size_t slot_bytes) noexcept;

  Record* find(std::uintptr_t address) const noexcept {
    const Leaf* const leaf = leaf_of(address);
    if (leaf == nullptr) return nullptr;
    // Each step waits for the one before, and the processor overlaps lookups only as far as it can queue such
    // steps. So they are few, and neither choice is a branch: sizes come in no order.
    const auto* const coarse = &leaf->coarse[address % leaf_bytes / coarse_bytes];
    const auto* const fine = &leaf->fine[address % leaf_bytes / page_bytes];
    const Entry entry =
        unless_zero(coarse->load(std::memory_order_acquire), coarse, fine)->load(std::memory_order_acquire);
    const std::size_t row = entry >> row_shift;
    const Slot* const slot =
        at<const Slot>(entry % address_limit) + quotients[row + (address % page_bytes / granule_bytes)];
    Record* const in_run = unless_zero(row, slot, &no_slot)->load(std::memory_order_acquire);
    return unless_zero(row, in_run, at<Record>(entry));
  }

 private:
  /// An entry is the address of a record. For a page of small blocks, it is the address of the first slot on
  /// the page, and the top 16 bits are the place in `quotients` of the page's first granule.
  using Entry = std::uint64_t;
  static constexpr unsigned row_shift = 48;
  static constexpr std::size_t address_limit = std::size_t{1} << 48U;
  static constexpr std::size_t leaf_bytes = gib;

  /// `quotients` has a row for each slot size in granules, which gives the slot of each granule from a slot's
  /// start.
  static constexpr std::size_t row_length = (max_small_bytes + page_bytes) / granule_bytes;
  static constexpr auto quotients = [] {
    std::array<std::uint8_t, ((max_small_bytes / granule_bytes) + 1) * row_length> table{};
    for (std::size_t i = row_length; i < table.size(); ++i)
      table[i] = static_cast<std::uint8_t>(i % row_length / (i / row_length));
    return table;
  }();
  static constexpr Slot no_slot = nullptr;

  struct Leaf {
    std::array<std::atomic<Entry>, leaf_bytes / page_bytes> fine;
    // An entry that is set overrides `fine`.
    std::array<std::atomic<Entry>, leaf_bytes / coarse_bytes> coarse;
  };
  using Root = std::array<std::atomic<Leaf*>, address_limit / leaf_bytes>;

  template <class T>
  static T* at(std::uintptr_t address) noexcept {
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
  Leaf* leaf_of(std::uintptr_t address) const noexcept {
    return (*root_)[address % address_limit / leaf_bytes].load(std::memory_order_acquire);
  }
  void set_fine(std::uintptr_t from, std::uintptr_t to, Entry entry) noexcept;

  Root* root_;
  MetadataArena leaves_;
};

}  // namespace twinmem::detail
