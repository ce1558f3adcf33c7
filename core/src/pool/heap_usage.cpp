// What a heap holds, for reports and tests.
#include <algorithm>
#include <bit>

#include "pool/heap.hpp"

namespace twinmem::detail {

void Heap::add_usage(std::span<const FreeSet* const> waiting, Usage& usage) const {
  std::map<const Extent*, std::size_t> waiting_slots;
  for (const FreeSet* const set : waiting) {
    for (const std::vector<FreeSet::Held>& stack : set->small) {
      for (const FreeSet::Held& held : stack) ++waiting_slots[held.piece.extent];
    }
  }
  for (const auto& entry : slabs_) {
    bool idle = true;
    std::size_t free_bytes = 0;
    std::size_t hole = 0;
    std::size_t largest_hole = 0;
    for (const Extent* extent = entry.second.first; extent != nullptr; extent = extent->above) {
      const bool is_run = extent->run != nullptr;
      const std::size_t bytes = is_run ? class_bytes(extent->size_class) : extent->bytes();
      std::size_t free = extent->holder != nullptr ? 1 : 0;
      if (is_run)
        free = static_cast<std::size_t>(std::popcount(extent->run->free_mask)) + waiting_slots[extent];
      usage.counts.blocks += extent->bytes() / bytes;
      usage.counts.free_blocks += free;
      if (free != 0) usage.counts.largest_free_bytes = std::max(usage.counts.largest_free_bytes, bytes);
      free_bytes += free * bytes;
      const bool unused = free * bytes == extent->bytes();
      idle = idle && unused;
      hole = unused ? hole + extent->bytes() : 0;
      largest_hole = std::max(largest_hole, hole);
    }
    usage.counts.free_bytes += free_bytes;
    if (idle) continue;
    usage.hole_bytes += free_bytes;
    usage.largest_hole_bytes = std::max(usage.largest_hole_bytes, largest_hole);
  }
}

bool Heap::valid() const {
  std::size_t clean_seen = 0;
  for (const auto& [start, carved] : slabs_) {
    const Extent* below = nullptr;
    const std::byte* expected = aligned_up(carved.slab.memory, page_bytes);
    for (const Extent* extent = carved.first; extent != nullptr; extent = extent->above) {
      const bool free = extent->holder != nullptr;
      const bool unmerged = free && below != nullptr && below->holder == extent->holder;
      const bool lost = free && (extent->run != nullptr ||
                                 extent->holder->index_for(*extent).fit(extent->pages) == nullptr);
      if (extent->base != expected || extent->below != below || unmerged || lost) return false;
      if (extent->holder == &clean_) clean_seen += extent->bytes();
      expected += extent->bytes();
      below = extent;
    }
    if (start + carved.slab.bytes - address_of(expected) >= page_bytes) return false;
  }
  return clean_seen == clean_.bytes;
}

}  // namespace twinmem::detail
