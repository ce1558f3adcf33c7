#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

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

/// A radix map from address to slot. Readers take no lock and write nothing; writers exclude each other.
///
/// Entries are hints: they are never cleared, so a reader checks that the record it reaches holds the
/// address. That makes release free, and lets a very large block skip the fine level.
class PageMap {
 public:
  PageMap();
  PageMap(const PageMap&) = delete;
  PageMap& operator=(const PageMap&) = delete;
  ~PageMap();

  /// Makes the tables for a range, so that mapping inside it cannot fail.
  void prepare(const void* first, std::size_t bytes);

  /// Points every page that the range touches at one slot.
  void map(const void* first, std::size_t bytes, const Slot& slot) noexcept;

  /// Divides whole pages evenly among consecutive slots.
  void map_run(const void* first, std::size_t bytes, const Slot* slots, std::size_t slot_bytes) noexcept;

  Record* fine(std::uintptr_t address) const noexcept {
    const Leaf* const leaf = leaf_of(address);
    if (leaf == nullptr) return nullptr;
    const Entry entry = leaf->fine[address % leaf_bytes / page_bytes].load(std::memory_order_acquire);
    if (entry == 0) return nullptr;
    const std::size_t offset = ((entry >> page_shift) * page_bytes) + (address % page_bytes);
    return slots_of(entry)[slot_index(offset, entry >> granules_shift & 0xFFU)].load(
        std::memory_order_acquire);
  }

  Record* coarse(std::uintptr_t address) const noexcept {
    const Leaf* const leaf = leaf_of(address);
    if (leaf == nullptr) return nullptr;
    const Slot* const slot =
        leaf->coarse[address % leaf_bytes / coarse_bytes].load(std::memory_order_acquire);
    return slot == nullptr ? nullptr : slot->load(std::memory_order_acquire);
  }

 private:
  /// From the top: the page's position in its run (8 bits), the slot size in granules (8), the slots (48).
  using Entry = std::uint64_t;
  static constexpr unsigned granules_shift = 48;
  static constexpr unsigned page_shift = 56;

  static constexpr std::size_t address_limit = std::size_t{1} << 48U;
  static constexpr std::size_t leaf_bytes = gib;
  static constexpr std::size_t coarse_bytes = 2 * mib;

  struct Leaf {
    std::array<std::atomic<Entry>, leaf_bytes / page_bytes> fine;
    std::array<std::atomic<const Slot*>, leaf_bytes / coarse_bytes> coarse;
    Leaf* next;
  };
  using Root = std::array<std::atomic<Leaf*>, address_limit / leaf_bytes>;

  static const Slot* slots_of(Entry entry) noexcept {
    return reinterpret_cast<const Slot*>(entry % address_limit);  // NOLINT(performance-no-int-to-ptr)
  }
  Leaf* leaf_of(std::uintptr_t address) const noexcept {
    return (*root_)[address % address_limit / leaf_bytes].load(std::memory_order_acquire);
  }
  void set_fine(std::uintptr_t from, std::uintptr_t to, Entry entry) noexcept;

  Root* root_;
  Leaf* leaves_ = nullptr;
};

}  // namespace twinmem::detail
