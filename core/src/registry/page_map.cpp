#include "registry/page_map.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace twinmem::detail {

// The root is sparse, and zero pages are its empty state, so it costs only what is written.
PageMap::PageMap()
    : root_(static_cast<Root*>(
          mmap(nullptr, sizeof(Root), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
  if (root_ == MAP_FAILED) throw std::bad_alloc();
  madvise(root_, sizeof(Root), MADV_NOHUGEPAGE);
}

PageMap::~PageMap() { munmap(root_, sizeof(Root)); }

void PageMap::prepare(const void* first, std::size_t bytes) {
  const std::uintptr_t end = address_of(first) + bytes;
  for (std::uintptr_t next = address_of(first) / leaf_bytes * leaf_bytes; next < end; next += leaf_bytes) {
    if (leaf_of(next) != nullptr) continue;
    Leaf* const leaf = new (leaves_.take(sizeof(Leaf))) Leaf();
    (*root_)[next % address_limit / leaf_bytes].store(leaf, std::memory_order_release);
  }
}

void PageMap::set_fine(std::uintptr_t from, std::uintptr_t to, Entry entry) noexcept {
  while (from < to) {
    const std::uintptr_t stop = std::min(to, round_up(from + 1, coarse_bytes));
    Leaf& leaf = *leaf_of(from);
    auto& coarse = leaf.coarse[from % leaf_bytes / coarse_bytes];
    auto* page = &leaf.fine[from % leaf_bytes / page_bytes];
    // The loop always makes the same number of stores, and repeats the last, since a loop of varying length
    // is mispredicted.
    const std::size_t last = (stop - from - 1) / page_bytes;
#pragma GCC unroll 16
    for (std::size_t i = 0; i < coarse_bytes / page_bytes; ++i)
      page[std::min(i, last)].store(entry, std::memory_order_release);
    from = stop;
    // The block that filled this coarse entry's range has been released, since some of it has a new owner.
    if (coarse.load(std::memory_order_relaxed) != 0) coarse.store(0, std::memory_order_release);
  }
}

[[gnu::noinline]] void PageMap::map(const void* first, std::size_t bytes, Record& record) noexcept {
  const std::uintptr_t from = address_of(first) / page_bytes * page_bytes;
  const std::uintptr_t to = address_of(first) + bytes;
  const std::uintptr_t inner_from = round_up(address_of(first), coarse_bytes);
  const std::uintptr_t inner_to = std::max(inner_from, to / coarse_bytes * coarse_bytes);
  const Entry entry = address_of(&record);
  set_fine(from, std::min(inner_from, to), entry);
  for (std::uintptr_t inside = inner_from; inside < inner_to; inside += coarse_bytes) {
    leaf_of(inside)->coarse[inside % leaf_bytes / coarse_bytes].store(entry, std::memory_order_release);
  }
  set_fine(inner_to, to, entry);
}

void PageMap::map_run(const void* first, std::size_t bytes, const Slot* slots,
                      std::size_t slot_bytes) noexcept {
  for (std::size_t offset = 0; offset < bytes; offset += page_bytes) {
    const Entry row = (slot_bytes / granule_bytes * row_length) + (offset % slot_bytes / granule_bytes);
    const std::uintptr_t page = address_of(first) + offset;
    set_fine(page, page + 1, address_of(slots + (offset / slot_bytes)) | row << row_shift);
  }
}

}  // namespace twinmem::detail
