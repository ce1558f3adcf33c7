#include "registry/page_map.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace twinmem::detail {
namespace {

// Tables are sparse, and zero pages are their empty state, so they cost only what is written.
template <class Table>
Table* map_table() {
  void* const memory =
      mmap(nullptr, sizeof(Table), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, sizeof(Table), MADV_NOHUGEPAGE);
  return static_cast<Table*>(memory);
}

}  // namespace

PageMap::PageMap() : root_(map_table<Root>()) {}

PageMap::~PageMap() {
  while (leaves_ != nullptr) {
    Leaf* const leaf = leaves_;
    leaves_ = leaf->next;
    munmap(leaf, sizeof(Leaf));
  }
  munmap(root_, sizeof(Root));
}

void PageMap::prepare(const void* first, std::size_t bytes) {
  const std::uintptr_t end = address_of(first) + bytes;
  for (std::uintptr_t at = address_of(first) / leaf_bytes * leaf_bytes; at < end; at += leaf_bytes) {
    if (leaf_of(at) != nullptr) continue;
    auto* const leaf = map_table<Leaf>();
    leaf->next = leaves_;
    leaves_ = leaf;
    (*root_)[at % address_limit / leaf_bytes].store(leaf, std::memory_order_release);
  }
}

void PageMap::set_fine(std::uintptr_t from, std::uintptr_t to, Entry entry) noexcept {
  while (from < to) {
    const std::uintptr_t stop = std::min(to, round_up(from + 1, leaf_bytes));
    auto* page = &leaf_of(from)->fine[from % leaf_bytes / page_bytes];
    for (; from < stop; from += page_bytes) (page++)->store(entry, std::memory_order_release);
  }
}

void PageMap::map(const void* first, std::size_t bytes, const Slot& slot) noexcept {
  const std::uintptr_t from = address_of(first) / page_bytes * page_bytes;
  const std::uintptr_t to = address_of(first) + bytes;
  const Entry entry = address_of(&slot);
  if (bytes < 4 * coarse_bytes) {
    set_fine(from, to, entry);
    return;
  }
  const std::uintptr_t inner_from = round_up(address_of(first), coarse_bytes);
  const std::uintptr_t inner_to = to / coarse_bytes * coarse_bytes;
  set_fine(from, inner_from, entry);
  for (std::uintptr_t at = inner_from; at < inner_to; at += coarse_bytes) {
    leaf_of(at)->coarse[at % leaf_bytes / coarse_bytes].store(&slot, std::memory_order_release);
  }
  set_fine(inner_to, to, entry);
}

void PageMap::map_run(const void* first, std::size_t bytes, const Slot* slots,
                      std::size_t slot_bytes) noexcept {
  const Entry run = address_of(slots) | Entry{slot_bytes / granule_bytes} << granules_shift;
  for (Entry page = 0; page < bytes / page_bytes; ++page) {
    const std::uintptr_t at = address_of(first) + (page * page_bytes);
    set_fine(at, at + 1, run | page << page_shift);
  }
}

}  // namespace twinmem::detail
