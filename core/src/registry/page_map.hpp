#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/metadata_arena.hpp"
#include "base/sizes.hpp"

namespace twinmem::detail {

struct Record;

/// Names the block that last owned a piece of memory. Slots are never freed.
using Slot = std::atomic<Record*>;

inline constexpr std::size_t page_bytes = 16 * kib;
inline constexpr std::size_t granule_bytes = 256;
inline constexpr std::size_t max_small_bytes = 32 * kib;

/// Divides an offset into a run of small blocks by their size, without a division.
inline std::size_t slot_index(std::size_t offset, std::size_t granules) {
  static constexpr auto reciprocals = [] {
    std::array<std::uint32_t, (max_small_bytes / granule_bytes) + 1> table{};  // zero granules give slot 0
    for (std::size_t i = 1; i < table.size(); ++i) {
      table[i] = static_cast<std::uint32_t>(divide_up(std::size_t{1} << 32U, i * granule_bytes));
    }
    return table;
  }();
  return (offset * reciprocals[granules]) >> 32U;
}

/// A radix map from address to record. Readers take no lock and write nothing; writers exclude each other.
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
    // Sizes come in no order, so both choices are made with masks: a branch would often be mispredicted.
    const auto& coarse = leaf->coarse[address % leaf_bytes / coarse_bytes];
    const auto& fine = leaf->fine[address % leaf_bytes / page_bytes];
    const Entry whole = coarse.load(std::memory_order_acquire);
    const Entry entry =
        whole | at<const std::atomic<Entry>>(either(whole != 0, address_of(&no_entry), address_of(&fine)))
                    ->load(std::memory_order_acquire);
    const std::size_t granules = entry >> granules_shift & 0xFFU;
    const std::size_t offset = ((entry >> page_shift) * page_bytes) + (address % page_bytes);
    const std::uintptr_t slot = (entry % address_limit) + (slot_index(offset, granules) * sizeof(Slot));
    Record* const in_run =
        at<const Slot>(either(granules != 0, slot, address_of(&no_slot)))->load(std::memory_order_acquire);
    return at<Record>(either(granules != 0, address_of(in_run), entry));
  }

 private:
  /// From the top: the page's position in its run (8 bits), the slot size in granules (8), the slots (48).
  /// With no slot size, it is the address of a record.
  using Entry = std::uint64_t;
  static constexpr unsigned granules_shift = 48;
  static constexpr unsigned page_shift = 56;

  static constexpr std::size_t address_limit = std::size_t{1} << 48U;
  static constexpr std::size_t leaf_bytes = gib;
  static constexpr std::atomic<Entry> no_entry = 0;
  static constexpr Slot no_slot = nullptr;

  struct Leaf {
    std::array<std::atomic<Entry>, leaf_bytes / page_bytes> fine;
    std::array<std::atomic<Entry>, leaf_bytes / coarse_bytes> coarse;  // where it is set, it wins
  };
  using Root = std::array<std::atomic<Leaf*>, address_limit / leaf_bytes>;

  template <class T>
  static T* at(std::uintptr_t address) noexcept {
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
  static std::uintptr_t either(bool first, std::uintptr_t a, std::uintptr_t b) noexcept {
    return b ^ ((a ^ b) & (0 - static_cast<std::uintptr_t>(first)));
  }
  Leaf* leaf_of(std::uintptr_t address) const noexcept {
    return (*root_)[address % address_limit / leaf_bytes].load(std::memory_order_acquire);
  }
  void set_fine(std::uintptr_t from, std::uintptr_t to, Entry entry) noexcept;

  Root* root_;
  MetadataArena leaves_;
};

}  // namespace twinmem::detail
