#include "pool/heap.hpp"

#include <algorithm>
#include <bit>

#include "base/poison.hpp"

namespace twinmem::detail {
namespace {

std::uint64_t all_slots(std::size_t size_class) { return ~std::uint64_t{0} >> (64 - run_slots(size_class)); }

void remove(Extent& extent) noexcept {
  extent.holder->large.remove(extent);
  extent.holder->bytes -= extent.bytes();
  extent.holder = nullptr;
}

void place(Extent& extent, FreeSet& set) noexcept {
  extent.holder = &set;
  set.bytes += extent.bytes();
  set.large.insert(extent);
}

}  // namespace

void Heap::add(const Slab& slab) {
  pages_.prepare(slab.memory, slab.bytes);
  extents_.reserve(1);
  Carved& carved = slabs_[address_of(slab.memory)];
  Extent& extent = extents_.take();
  carved = {slab, &extent};
  extent.base = aligned_up(slab.memory, page_bytes);
  extent.pages = (address_of(slab.memory) + slab.bytes - address_of(extent.base)) / page_bytes;
  extent.below = extent.above = nullptr;
  extent.mapped_to = nullptr;
  place(extent, clean_);
  if (poisons_) __asan_poison_memory_region(extent.base, extent.bytes());
}

std::vector<Slab> Heap::remove_unused() {
  std::vector<Slab> unused;
  unused.reserve(slabs_.size());
  std::erase_if(slabs_, [&](const auto& entry) {
    Extent& first = *entry.second.first;
    if (first.holder != &clean_ || first.above != nullptr) return false;
    if (poisons_) __asan_unpoison_memory_region(first.base, first.bytes());
    remove(first);
    extents_.give(first);
    unused.push_back(entry.second.slab);
    return true;
  });
  return unused;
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

Extent* Heap::carve(std::size_t pages, FreeSet& set) {
  Extent* const extent = set.large.fit(pages);
  if (extent == nullptr) return nullptr;
  if (extent->pages == pages) {
    remove(*extent);
    return extent;
  }
  Extent& rest = extents_.take();
  remove(*extent);
  rest.base = extent->base + (pages * page_bytes);
  rest.pages = extent->pages - pages;
  rest.ticket = extent->ticket;
  rest.below = extent;
  rest.above = extent->above;
  if (rest.above != nullptr) rest.above->below = &rest;
  rest.mapped_to = nullptr;
  extent->above = &rest;
  extent->pages = pages;
  extent->mapped_to = nullptr;
  place(rest, set);
  return extent;
}

Piece Heap::take_large(const Request& request, FreeSet& set) {
  Extent* const extent = carve(request.pages, set);
  if (extent == nullptr) return {};
  return {extent, aligned_up(extent->base, request.alignment)};
}

[[gnu::noinline]] Extent* Heap::make_run(std::size_t size_class, FreeSet& set) {
  const Request request(class_bytes(size_class), 1);
  runs_.reserve(1);
  Extent* const extent = carve(request.extent_bytes() / page_bytes, set);
  if (extent == nullptr) return nullptr;
  extent->run = &runs_.take();
  extent->size_class = request.size_class;
  extent->run->free_mask = 0;
  extent->mapped_to = nullptr;
  pages_.map_run(extent->base, extent->bytes(), extent->run->slots.data(), request.bytes());
  return extent;
}

Piece Heap::take(const Request& request) {
  if (!request.small()) return take_large(request, clean_);
  Extent*& open = open_runs_[request.size_class];
  if (open == nullptr) {
    Extent* const fresh = make_run(request.size_class, clean_);
    if (fresh == nullptr) return {};
    fresh->run->free_mask = all_slots(request.size_class);
    push_front(open, *fresh);
  }
  Extent& extent = *open;
  std::uint64_t& mask = extent.run->free_mask;
  const auto index = static_cast<std::size_t>(std::countr_zero(mask));
  mask &= mask - 1;
  if (mask == 0) unlink(open, extent);
  return {&extent, extent.base + (index * request.bytes())};
}

Piece Heap::take(const Request& request, FreeSet& waiting) {
  if (!request.small()) {
    // Always preferring this set would split its large extents while closer fits lay idle.
    const Extent* const here = waiting.large.fit(request.pages);
    if (here == nullptr) return {};
    const Extent* const clean = here->pages == request.pages ? nullptr : clean_.large.fit(request.pages);
    return clean != nullptr && clean->pages < here->pages ? Piece{} : take_large(request, waiting);
  }
  std::vector<FreeSet::Held>& held = waiting.small[request.size_class];
  if (held.empty()) {
    if (open_runs_[request.size_class] != nullptr) return {};
    const std::size_t slots = run_slots(request.size_class);
    held.reserve(slots);
    Extent* const extent = make_run(request.size_class, waiting);
    if (extent == nullptr) return {};
    for (std::size_t i = slots; i-- > 0;) {
      held.emplace_back(extent, extent->base + (i * request.bytes()), extent->ticket);
    }
    waiting.bytes += extent->bytes();
  }
  const Piece piece = held.back().piece;
  held.pop_back();
  waiting.bytes -= request.bytes();
  return piece;
}

[[gnu::noinline]] void Heap::give(Piece piece) noexcept {
  Extent& extent = *piece.extent;
  if (poisons_)
    __asan_poison_memory_region(extent.run != nullptr ? piece.address : extent.base, piece.bytes());
  if (SlotRun* const run = extent.run) {
    Extent*& open = open_runs_[extent.size_class];
    if (run->free_mask == 0) push_front(open, extent);
    run->free_mask |= std::uint64_t{1} << piece.index_in_run();
    if (run->free_mask != all_slots(extent.size_class)) return;
    unlink(open, extent);
    runs_.give(*run);
    extent.run = nullptr;
  }
  insert(extent, clean_, 0);
}

void Heap::give(const Piece& piece, FreeSet& waiting, Ticket ticket) {
  if (piece.extent->run != nullptr) {
    waiting.small[piece.extent->size_class].emplace_back(piece.extent, piece.address, ticket);
    waiting.bytes += piece.bytes();
  } else {
    insert(*piece.extent, waiting, ticket);
  }
}

void Heap::absorb_above(Extent& extent) noexcept {
  Extent& gone = *extent.above;
  extent.pages += gone.pages;
  extent.ticket = std::max(extent.ticket, gone.ticket);
  extent.mapped_to = nullptr;
  extent.above = gone.above;
  if (extent.above != nullptr) extent.above->below = &extent;
  extents_.give(gone);
}

void Heap::insert(Extent& extent, FreeSet& set, Ticket ticket) noexcept {
  extent.ticket = ticket;
  if (extent.above != nullptr && extent.above->holder == &set) {
    remove(*extent.above);
    absorb_above(extent);
  }
  Extent* merged = &extent;
  if (extent.below != nullptr && extent.below->holder == &set) {
    merged = extent.below;
    remove(*merged);
    absorb_above(*merged);
  }
  place(*merged, set);
}

void Heap::make_clean(FreeSet& waiting, Ticket passed) noexcept {
  if (waiting.bytes == 0) return;
  for (std::vector<FreeSet::Held>& stack : waiting.small) {
    std::erase_if(stack, [&](const FreeSet::Held& held) {
      if (held.ticket > passed) return false;
      waiting.bytes -= held.piece.bytes();
      give(held.piece);
      return true;
    });
  }
  waiting.large.for_each([&](Extent& extent) {
    if (extent.ticket > passed) return;
    if (poisons_) __asan_poison_memory_region(extent.base, extent.bytes());
    remove(extent);
    insert(extent, clean_, 0);
  });
}

void Heap::add_usage(PoolUsage& usage) const {
  for (const auto& entry : slabs_) {
    for (const Extent* extent = entry.second.first; extent != nullptr; extent = extent->above) {
      const bool is_run = extent->run != nullptr;
      const std::size_t bytes = is_run ? class_bytes(extent->size_class) : extent->bytes();
      std::size_t free = extent->holder != nullptr ? 1 : 0;
      if (is_run) free = static_cast<std::size_t>(std::popcount(extent->run->free_mask));
      usage.blocks += extent->bytes() / bytes;
      usage.free_blocks += free;
      usage.free_bytes += free * bytes;
      if (free != 0) usage.largest_free_bytes = std::max(usage.largest_free_bytes, bytes);
    }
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
      const bool lost =
          free && (extent->run != nullptr || extent->holder->large.fit(extent->pages) == nullptr);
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
