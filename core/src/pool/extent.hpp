#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "pool/size_class.hpp"
#include "registry/page_map.hpp"

namespace twinmem::detail {

struct FreeSet;
struct SlotRun;

/// Counts the releases on one stream. Memory is safe for everyone once the stream has passed its ticket.
using Ticket = std::uint64_t;

/// Whole pages of one slab: free, one large block, or a run of small ones. With pooling off, it has no pages.
struct alignas(32) Extent {
  // What releasing a small block reads comes first, and then what merging does.
  std::byte* base = nullptr;
  SlotRun* run = nullptr;
  std::uint32_t size_class = 0;  ///< of its run
  std::uint32_t unwanted_pages =
      0;                      ///< at its end, while it is a whole slab that was given for a little less
  FreeSet* holder = nullptr;  ///< null while in use
  std::size_t pages = 0;
  Extent* below = nullptr;  ///< neighbours in the slab
  Extent* above = nullptr;
  Ticket ticket = 0;
  Extent* prev = nullptr;  ///< in a bin while free; among its class's open runs while a run
  Extent* next = nullptr;
  const Record* mapped_to = nullptr;  ///< whom the page map still names for all of it
  std::uint32_t free_since = 0;       ///< how many slabs its heap had been given when it came free
  std::uint8_t band = 0;              ///< of its slab, unless it is all of it

  std::size_t bytes() const { return pages * page_bytes; }
  bool whole_slab() const { return below == nullptr && above == nullptr; }
};

/// An extent that is cut into small pieces of one size.
struct SlotRun {
  std::array<Slot, max_run_slots> slots = {};
  std::uint64_t free_mask = 0;

  // For `Heap::defer`.
  std::uint64_t deferred_mask = 0;
  Ticket deferred_ticket = 0;
  Extent* next_deferred = nullptr;
};

/// Divides an offset into a run of small blocks by their size, without a division.
inline std::size_t slot_index(std::size_t offset, std::size_t granules) {
  static constexpr auto reciprocals = [] {
    std::array<std::uint32_t, (max_small_bytes / granule_bytes) + 1> table{};
    for (std::size_t i = 1; i < table.size(); ++i) {
      table[i] = static_cast<std::uint32_t>(divide_up(std::size_t{1} << 32U, i * granule_bytes));
    }
    return table;
  }();
  return (offset * reciprocals[granules]) >> 32U;
}

/// Memory that a heap has handed out.
struct Piece {
  Extent* extent = nullptr;
  std::byte* address = nullptr;

  explicit operator bool() const { return extent != nullptr; }

  /// If so, it may share a page with others, and lookups need the ordered index.
  bool unpooled() const { return extent->pages == 0; }

  std::size_t bytes() const {
    return extent->run == nullptr ? extent->bytes() : class_bytes(extent->size_class);
  }
  std::size_t index_in_run() const {
    return slot_index(static_cast<std::size_t>(address - extent->base), bytes() / granule_bytes);
  }
  /// Makes lookups of it lead to `record`.
  void bind(Record& record, PageMap& pages) const noexcept {
    if (extent->run != nullptr) {
      extent->run->slots[index_in_run()].store(&record, std::memory_order_release);
    } else if (extent->mapped_to != &record) {
      pages.map(extent->base, extent->bytes(), record);
      extent->mapped_to = &record;
    }
  }
};

// Most lists have no entry or one, in no order. So a link that has no neighbour to go to is written to the
// extent itself, where it does no harm, and there is no branch to mispredict.

inline Extent& or_else(Extent* neighbour, Extent& self) noexcept {
  const std::array<Extent*, 2> either = {neighbour, &self};
  return *either[neighbour == nullptr ? 1 : 0];
}

inline void push_front(Extent*& head, Extent& extent) noexcept {
  or_else(head, extent).prev = &extent;
  extent.prev = nullptr;
  extent.next = head;
  head = &extent;
}

inline void unlink(Extent*& head, Extent& extent) noexcept {
  (extent.prev != nullptr ? extent.prev->next : head) = extent.next;
  or_else(extent.next, extent).prev = extent.prev;
}

}  // namespace twinmem::detail
