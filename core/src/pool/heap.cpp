#include "pool/heap.hpp"

#include <algorithm>
#include <bit>

#include "base/address_sanitizer.hpp"

namespace twinmem::detail {
namespace {

std::uint64_t all_slots(std::size_t size_class) { return ~std::uint64_t{0} >> (64 - run_slots(size_class)); }

void remove(Extent& extent) noexcept {
  extent.free_in->index_for(extent).remove(extent);
  extent.free_in->bytes -= extent.bytes();
  extent.free_in = nullptr;
}

}  // namespace

void Heap::place(Extent& extent, FreeSet& set) const noexcept {
  extent.free_in = &set;
  extent.free_since = slabs_added_;
  set.bytes += extent.bytes();
  set.index_for(extent).insert(extent);
}

void Heap::add(const Slab& slab) {
  pages_.prepare(slab.memory, slab.bytes);
  extents_.reserve(1);
  SlabEntry& entry = slabs_[address_of(slab.memory)];
  Extent& extent = extents_.take();
  entry = {slab, &extent};
  extent.base = aligned_up(slab.memory, page_bytes);
  extent.pages = (address_of(slab.memory) + slab.bytes - address_of(extent.base)) / page_bytes;
  extent.below = extent.above = nullptr;
  extent.mapped_to = nullptr;
  ++slabs_added_;
  place(extent, ready_);
  if (poisons_) __asan_poison_memory_region(extent.base, extent.bytes());
}

std::vector<Slab> Heap::remove_idle(std::size_t bytes, std::size_t stale_bytes) {
  constexpr std::uint32_t stale_age = 8;
  const auto age = [&](const Extent* extent) { return slabs_added_ - extent->free_since; };
  std::vector<Extent*> idle;
  ready_.large[whole_slabs].for_each([&](Extent& extent) { idle.push_back(&extent); });
  std::ranges::sort(idle, std::greater<>(),
                    [&](const Extent* extent) { return std::pair(age(extent), extent->pages); });
  std::vector<Slab> removed;
  removed.reserve(idle.size());
  std::size_t total = 0;
  for (Extent* const extent : idle) {
    if (total >= bytes && (total >= stale_bytes || age(extent) < stale_age)) break;
    total += extent->bytes();
    removed.push_back(remove_slab(*extent));
  }
  return removed;
}

Slab Heap::remove_one_idle() noexcept {
  Extent* const idle = ready_.large[whole_slabs].fit(1);
  return idle == nullptr ? Slab{nullptr, 0} : remove_slab(*idle);
}

Slab Heap::remove_slab(Extent& idle) noexcept {
  if (poisons_) __asan_unpoison_memory_region(idle.base, idle.bytes());
  const Slab slab = slabs_.extract(std::prev(slabs_.upper_bound(address_of(idle.base)))).mapped().slab;
  remove(idle);
  extents_.give(idle);
  return slab;
}

std::size_t Heap::largest_idle_bytes(std::size_t limit) const {
  std::size_t largest = 0;
  ready_.large[whole_slabs].for_each([&](const Extent& extent) {
    if (extent.bytes() <= limit) largest = std::max(largest, extent.bytes());
  });
  return largest;
}

std::vector<Slab> Heap::slabs() const {
  std::vector<Slab> all;
  all.reserve(slabs_.size());
  for (const auto& entry : slabs_) all.push_back(entry.second.slab);
  return all;
}

bool Heap::overlaps(const void* first, std::size_t bytes) const {
  auto candidate = slabs_.lower_bound(address_of(first) + bytes);
  if (candidate == slabs_.begin()) return false;
  --candidate;
  return candidate->first + candidate->second.slab.bytes > address_of(first);
}

Extent* Heap::take_pages(std::size_t pages, Extent* extent) {
  if (extent == nullptr) return nullptr;
  if (extent->pages == pages || (slab_class_of(pages) == whole_slabs && extent->whole_slab())) {
    remove(*extent);
    extent->unused_pages = static_cast<std::uint32_t>(extent->pages - pages);
    return extent;
  }
  FreeSet& set = *extent->free_in;
  extents_.reserve(1);
  remove(*extent);
  if (extent->whole_slab()) extent->slab_class = static_cast<std::uint8_t>(slab_class_of(pages));
  place(split(*extent, pages), set);
  return extent;
}

/// Shortens an extent to `pages`, and returns the rest, which is in no set yet.
Extent& Heap::split(Extent& extent, std::size_t pages) {
  Extent& rest = extents_.take();
  rest.slab_class = extent.slab_class;
  rest.base = extent.base + (pages * page_bytes);
  rest.pages = extent.pages - pages;
  rest.release = extent.release;
  rest.below = &extent;
  rest.above = extent.above;
  if (rest.above != nullptr) rest.above->below = &rest;
  rest.mapped_to = nullptr;
  extent.above = &rest;
  extent.pages = pages;
  extent.unused_pages = 0;
  extent.mapped_to = nullptr;
  return rest;
}

bool Heap::release_unused_slab_ends(FreeSet& waiting, ReleaseNumber release) {
  bool any = false;
  for (const auto& entry : slabs_) {
    Extent& block = *entry.second.first;
    if (block.free_in != nullptr || !block.whole_slab() || block.unused_pages == 0) continue;
    // The page map's coarse entries for the block must stay as they are.
    const std::byte* const end =
        aligned_up(block.base + ((block.pages - block.unused_pages) * page_bytes), PageMap::coarse_bytes);
    const auto pages = static_cast<std::size_t>(end - block.base) / page_bytes;
    if (pages >= block.pages) continue;
    block.slab_class = whole_slabs - 1;
    insert(split(block, pages), waiting, release);
    any = true;
  }
  return any;
}

Allocation Heap::allocate_pages(const Request& request, Extent* from) {
  Extent* const extent = take_pages(request.pages, from);
  if (extent == nullptr) return {};
  return {extent, aligned_up(extent->base, request.alignment)};
}

[[gnu::noinline]] Extent* Heap::make_run(std::size_t size_class, Extent* from) {
  const Request request(class_bytes(size_class), 1);
  runs_.reserve(1);
  Extent* const extent = take_pages(request.extent_pages(), from);
  if (extent == nullptr) return nullptr;
  extent->run = &runs_.take();
  extent->size_class = static_cast<std::uint32_t>(request.size_class);
  extent->run->free_mask = 0;
  extent->mapped_to = nullptr;
  pages_.map_run(extent->base, extent->bytes(), extent->run->slots.data(), request.bytes());
  return extent;
}

bool Heap::open_run(std::size_t size_class, Extent* from) {
  Extent* const fresh = make_run(size_class, from);
  if (fresh == nullptr) return false;
  fresh->run->free_mask = all_slots(size_class);
  push_front(open_runs_[size_class], *fresh);
  return true;
}

Allocation Heap::allocate_from_any_slab(const Request& request) {
  for (const FreeIndex& index : ready_.large) {
    Extent* const from = index.fit(request.extent_pages());
    if (from == nullptr) continue;
    if (!request.small()) return unpoisoned(allocate_pages(request, from), request);
    open_run(request.size_class, from);
    break;
  }
  return allocate(request);
}

Allocation Heap::allocate(const Request& request) {
  return unpoisoned(
      request.small() ? allocate_slot(request) : allocate_pages(request, ready_.fit(request.pages)), request);
}

Allocation Heap::unpoisoned(const Allocation& memory, const Request& request) const noexcept {
  if (poisons_ && memory) [[unlikely]] {
    __asan_unpoison_memory_region(memory.address, request.exact_bytes);
  }
  return memory;
}

Allocation Heap::allocate_slot(const Request& request) {
  Extent*& open = open_runs_[request.size_class];
  if (open == nullptr && !open_run(request.size_class, ready_.fit(request.extent_pages()))) return {};
  Extent& extent = *open;
  std::uint64_t& mask = extent.run->free_mask;
  const auto index = static_cast<std::size_t>(std::countr_zero(mask));
  mask &= mask - 1;
  if (mask == 0) unlink(open, extent);
  return {&extent, extent.base + (index * request.bytes())};
}

Allocation Heap::allocate(const Request& request, FreeSet& waiting) {
  if (!request.small()) {
    // Always preferring this set would split its large extents while closer fits lay idle.
    Extent* const here = waiting.fit(request.pages);
    if (here == nullptr) return {};
    const Extent* const ready = here->pages == request.pages ? nullptr : ready_.fit(request.pages);
    return ready != nullptr && ready->pages < here->pages ? Allocation{} : allocate_pages(request, here);
  }
  std::vector<FreeSet::FreeSlot>& free_slots = waiting.small[request.size_class];
  if (free_slots.empty()) {
    if (open_runs_[request.size_class] != nullptr) return {};
    const std::size_t slots = run_slots(request.size_class);
    free_slots.reserve(slots);
    Extent* const extent = make_run(request.size_class, waiting.fit(request.extent_pages()));
    if (extent == nullptr) return {};
    for (std::size_t i = slots; i-- > 0;) {
      free_slots.emplace_back(extent, extent->base + (i * request.bytes()), extent->release);
    }
    waiting.bytes += extent->bytes();
  }
  const Allocation memory = free_slots.back().memory;
  free_slots.pop_back();
  waiting.bytes -= request.bytes();
  return memory;
}

Allocation Heap::cut(const Request& request, FreeSet& set, std::size_t most_pages) {
  if (request.small()) return allocate(request, set);
  Extent* best = nullptr;
  for (const FreeIndex& index : set.large) {
    Extent* const fit = index.fit(request.pages);
    if (fit != nullptr && (best == nullptr || fit->pages < best->pages)) best = fit;
  }
  if (best == nullptr || best->pages > most_pages) return {};
  extents_.reserve(1);
  remove(*best);
  best->unused_pages = 0;
  if (best->pages != request.pages) {
    if (best->whole_slab())
      best->slab_class = static_cast<std::uint8_t>(std::min(slab_class_of(best->pages), whole_slabs - 1));
    place(split(*best, request.pages), set);
  }
  return {best, aligned_up(best->base, request.alignment)};
}

Allocation Heap::remove_any(FreeSet& set) noexcept {
  for (std::vector<FreeSet::FreeSlot>& stack : set.small) {
    if (stack.empty()) continue;
    const Allocation memory = stack.back().memory;
    stack.pop_back();
    set.bytes -= memory.bytes();
    return memory;
  }
  for (const FreeIndex& index : set.large) {
    Extent* const extent = index.fit(1);
    if (extent == nullptr) continue;
    remove(*extent);
    extent->unused_pages = 0;
    return {extent, extent->base};
  }
  return {};
}

void Heap::defer(const Allocation& memory, ReleaseNumber release) noexcept {
  SlotRun& run = *memory.extent->run;
  if (run.deferred_mask == 0) run.next_deferred = std::exchange(deferred_, memory.extent);
  run.deferred_mask |= std::uint64_t{1} << memory.index_in_run();
  run.deferred_release = release;
}

void Heap::make_deferred_ready(ReleaseNumber passed) noexcept {
  for (Extent** link = &deferred_; *link != nullptr;) {
    Extent& extent = **link;
    SlotRun& run = *extent.run;
    if (run.deferred_release > passed) {
      link = &run.next_deferred;
      continue;
    }
    *link = run.next_deferred;
    for (std::uint64_t left = std::exchange(run.deferred_mask, 0); left != 0; left &= left - 1) {
      const auto slot = static_cast<std::size_t>(std::countr_zero(left));
      deallocate({&extent, extent.base + (slot * class_bytes(extent.size_class))});
    }
  }
}

[[gnu::noinline]] void Heap::deallocate(Allocation memory) noexcept {
  Extent& extent = *memory.extent;
  if (poisons_)
    __asan_poison_memory_region(extent.run != nullptr ? memory.address : extent.base, memory.bytes());
  if (SlotRun* const run = extent.run) {
    Extent*& open = open_runs_[extent.size_class];
    if (run->free_mask == 0) push_front(open, extent);
    run->free_mask |= std::uint64_t{1} << memory.index_in_run();
    if (run->free_mask != all_slots(extent.size_class)) return;
    unlink(open, extent);
    runs_.give(*run);
    extent.run = nullptr;
  }
  insert(extent, ready_, 0);
}

void Heap::deallocate(const Allocation& memory, FreeSet& waiting, ReleaseNumber release) {
  if (memory.extent->run != nullptr) {
    waiting.small[memory.extent->size_class].emplace_back(memory.extent, memory.address, release);
    waiting.bytes += memory.bytes();
  } else {
    insert(*memory.extent, waiting, release);
  }
}

void Heap::absorb_above(Extent& extent) noexcept {
  Extent& gone = *extent.above;
  extent.pages += gone.pages;
  extent.release = std::max(extent.release, gone.release);
  extent.mapped_to = nullptr;
  extent.above = gone.above;
  if (extent.above != nullptr) extent.above->below = &extent;
  extents_.give(gone);
}

void Heap::insert(Extent& extent, FreeSet& set, ReleaseNumber release) noexcept {
  extent.release = release;
  if (extent.above != nullptr && extent.above->free_in == &set) {
    remove(*extent.above);
    absorb_above(extent);
  }
  Extent* merged = &extent;
  if (extent.below != nullptr && extent.below->free_in == &set) {
    merged = extent.below;
    remove(*merged);
    absorb_above(*merged);
  }
  place(*merged, set);
}

void Heap::make_ready(FreeSet& waiting, ReleaseNumber passed) noexcept {
  if (waiting.bytes == 0) return;
  for (std::vector<FreeSet::FreeSlot>& stack : waiting.small) {
    std::erase_if(stack, [&](const FreeSet::FreeSlot& slot) {
      if (slot.release > passed) return false;
      waiting.bytes -= slot.memory.bytes();
      deallocate(slot.memory);
      return true;
    });
  }
  waiting.for_each_extent([&](Extent& extent) {
    if (extent.release > passed) return;
    if (poisons_) __asan_poison_memory_region(extent.base, extent.bytes());
    remove(extent);
    insert(extent, ready_, 0);
  });
}

void Heap::move(FreeSet& from, FreeSet& to) {
  for (std::vector<FreeSet::FreeSlot>& stack : from.small) {
    for (; !stack.empty(); stack.pop_back()) {
      deallocate(stack.back().memory, to, stack.back().release);
      from.bytes -= stack.back().memory.bytes();
    }
  }
  from.for_each_extent([&](Extent& extent) {
    remove(extent);
    insert(extent, to, extent.release);
  });
}

void Heap::add_usage(std::span<const FreeSet* const> waiting, Usage& usage) const {
  std::map<const Extent*, std::size_t> waiting_slots;
  for (const FreeSet* const set : waiting) {
    for (const std::vector<FreeSet::FreeSlot>& stack : set->small) {
      for (const FreeSet::FreeSlot& slot : stack) ++waiting_slots[slot.memory.extent];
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
      std::size_t free = extent->free_in != nullptr ? 1 : 0;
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

bool Heap::is_consistent() const {
  std::size_t ready_seen = 0;
  for (const auto& [start, entry] : slabs_) {
    const Extent* below = nullptr;
    const std::byte* expected = aligned_up(entry.slab.memory, page_bytes);
    for (const Extent* extent = entry.first; extent != nullptr; extent = extent->above) {
      const bool free = extent->free_in != nullptr;
      const bool unmerged = free && below != nullptr && below->free_in == extent->free_in;
      const bool lost = free && (extent->run != nullptr ||
                                 extent->free_in->index_for(*extent).fit(extent->pages) == nullptr);
      if (extent->base != expected || extent->below != below || unmerged || lost) return false;
      if (extent->free_in == &ready_) ready_seen += extent->bytes();
      expected += extent->bytes();
      below = extent;
    }
    if (start + entry.slab.bytes - address_of(expected) >= page_bytes) return false;
  }
  return ready_seen == ready_.bytes;
}

}  // namespace twinmem::detail
