#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "pool/size_class.hpp"
#include "registry/page_map.hpp"

namespace twinmem::detail {

struct FreeSet;
struct SlotRun;

/// Numbers a pool's releases. Released memory is safe for everyone once its stream has passed that release.
using ReleaseNumber = std::uint64_t;

/// Describes consecutive pages of one slab, which are free, or one large block, or a run of small blocks. An
/// extent of a `PassThroughAllocator` has no pages.
struct alignas(32) Extent {
  // The members that the release of a small block reads come first, and then those that merging reads.
  std::byte* base = nullptr;
  SlotRun* run = nullptr;
  std::uint32_t size_class = 0;    ///< This is the size class of the run.
  std::uint32_t unused_pages = 0;  ///< A block that has a whole slab may leave this many pages at its end.
  FreeSet* free_in = nullptr;      ///< It is null while the extent is in use.
  std::size_t pages = 0;
  Extent* below = nullptr;  ///< `below` and `above` are the neighbours in the slab.
  Extent* above = nullptr;
  ReleaseNumber release = 0;
  Extent* prev = nullptr;  ///< `prev` and `next` link a bin's free extents, or a size class's open runs.
  Extent* next = nullptr;
  const Record* mapped_to = nullptr;  ///< The page map still names this record for the whole extent.
  std::uint32_t free_since = 0;  ///< The heap had been given this many slabs when the extent became free.
  std::uint8_t slab_class = 0;   ///< This is the class of the slab, unless the extent is all of it.

  std::size_t bytes() const { return pages * page_bytes; }
  bool whole_slab() const { return below == nullptr && above == nullptr; }
};

/// Describes an extent that is cut into slots of one size, for small blocks.
struct SlotRun {
  std::array<Slot, max_run_slots> slots = {};
  std::uint64_t free_mask = 0;

  // `Heap::defer` uses these three members.
  std::uint64_t deferred_mask = 0;
  ReleaseNumber deferred_release = 0;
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

/// Refers to the memory that an allocator has handed out for one request.
struct Allocation {
  Extent* extent = nullptr;
  std::byte* address = nullptr;

  explicit operator bool() const { return extent != nullptr; }

  /// Memory from a `PassThroughAllocator` may share a page with other memory, so lookups need the ordered
  /// index.
  bool is_unpooled() const { return extent->pages == 0; }

  std::size_t bytes() const {
    return extent->run == nullptr ? extent->bytes() : class_bytes(extent->size_class);
  }
  std::size_t index_in_run() const {
    return slot_index(static_cast<std::size_t>(address - extent->base), bytes() / granule_bytes);
  }
  /// Makes lookups of the memory lead to `record`.
  void bind(Record& record, PageMap& pages) const noexcept {
    if (extent->run != nullptr) {
      extent->run->slots[index_in_run()].store(&record, std::memory_order_release);
    } else if (extent->mapped_to != &record) {
      pages.map(extent->base, extent->bytes(), record);
      extent->mapped_to = &record;
    }
  }
};

// Most lists have no entry or one, in no order. A missing neighbour's link is therefore written to the extent
// itself, where it does no harm, so that there is no branch to mispredict.

inline Extent& neighbour_or_self(Extent* neighbour, Extent& self) noexcept {
  const std::array<Extent*, 2> either = {neighbour, &self};
  return *either[neighbour == nullptr ? 1 : 0];
}

inline void push_front(Extent*& head, Extent& extent) noexcept {
  neighbour_or_self(head, extent).prev = &extent;
  extent.prev = nullptr;
  extent.next = head;
  head = &extent;
}

inline void unlink(Extent*& head, Extent& extent) noexcept {
  (extent.prev != nullptr ? extent.prev->next : head) = extent.next;
  neighbour_or_self(extent.next, extent).prev = extent.prev;
}

}  // namespace twinmem::detail
