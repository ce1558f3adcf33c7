#include "pool/heap.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "base/host_memory.hpp"

namespace twinmem::detail {
namespace {

TEST(SizeClasses, HoldTheirSizesTightlyAlignedAndFillWholePages) {
  for (std::size_t alignment = 1; alignment <= page_bytes; alignment *= 2) {
    for (std::size_t bytes = 1; bytes <= max_small_bytes; bytes += 37) {
      const Request request(bytes, alignment);
      ASSERT_TRUE(request.small());
      ASSERT_GE(request.bytes(), bytes);
      ASSERT_LE(request.bytes(), round_up(round_up(bytes, alignment) * 5 / 4, granule_bytes));
      ASSERT_EQ(request.bytes() % alignment, 0U);
      ASSERT_EQ(request.extent_bytes() % page_bytes, 0U);
    }
  }
}

TEST(SlotIndex, IsExactForEveryOffsetInEveryRun) {
  for (std::size_t size_class = 0; size_class < size_classes; ++size_class) {
    const std::size_t bytes = class_bytes(size_class);
    for (std::size_t slot = 0; slot < run_slots(size_class); ++slot) {
      ASSERT_EQ(slot_index(slot * bytes, bytes / granule_bytes), slot);
      ASSERT_EQ(slot_index(((slot + 1) * bytes) - 1, bytes / granule_bytes), slot);
    }
  }
}

TEST(Heap, NeverHandsOutAByteTwiceAndMergesEverythingBack) {
  constexpr std::size_t slab_bytes = 256 * mib;
  void* const slab = map_pages(slab_bytes);
  PageMap pages;
  Heap heap(pages);
  std::size_t slabs = 0;
  for (std::size_t used = 0; used < slab_bytes; ++slabs) {
    const std::size_t bytes = std::min(class_slab_bytes[slabs % 3], slab_bytes - used);
    heap.add({static_cast<std::byte*>(slab) + used, bytes});
    used += bytes;
  }
  FreeSet waiting;
  std::map<std::byte*, Allocation> live;
  std::mt19937 random(1);
  for (ReleaseNumber release = 1; release < 20000; ++release) {
    const Request request(1 + (random() % (std::size_t{256} << (random() % 13))), granule_bytes);
    const Allocation memory = random() % 2 == 0 ? heap.allocate(request) : heap.allocate(request, waiting);
    if (memory) {
      const auto above = live.lower_bound(memory.address);
      ASSERT_TRUE(above == live.end() || memory.address + memory.bytes() <= above->first);
      ASSERT_TRUE(above == live.begin() ||
                  std::prev(above)->first + std::prev(above)->second.bytes() <= memory.address);
      live[memory.address] = memory;
    }
    if (live.size() > 300) {
      const Allocation victim =
          live.extract(std::next(live.begin(), static_cast<int>(random() % 300))).mapped();
      random() % 2 == 0 ? heap.deallocate(victim) : heap.deallocate(victim, waiting, release);
    }
    if (release % 200 != 0) continue;
    heap.make_ready(waiting, release - 100);
    ASSERT_TRUE(heap.is_consistent());
  }
  for (const auto& entry : live) heap.deallocate(entry.second);
  EXPECT_LT(heap.ready_bytes(), slab_bytes) << "some of it is still waiting";
  heap.make_ready(waiting, ~ReleaseNumber{0});
  EXPECT_EQ(heap.ready_bytes(), slab_bytes);
  EXPECT_EQ(heap.remove_idle().size(), slabs);
  unmap_pages(slab, slab_bytes);
}

}  // namespace
}  // namespace twinmem::detail
