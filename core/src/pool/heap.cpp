#include "pool/heap.hpp"

#include <algorithm>
#include <bit>

#include "base/poison.hpp"

namespace twinmem::detail {
namespace {

std::uint64_t all_slots(std::size_t size_class) { return ~std::uint64_t{0} >> (64 - run_slots(size_class)); }

void remove(Extent& extent) noexcept {
  extent.holder->index_for(extent).remove(extent);
  extent.holder->bytes -= extent.bytes();
  extent.holder = nullptr;
}

}  // namespace

void Heap::place(Extent& extent, FreeSet& set) const noexcept {
  extent.holder = &set;
  extent.free_since = slabs_added_;
  set.bytes += extent.bytes();
  set.index_for(extent).insert(extent);
}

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
  ++slabs_added_;
  place(extent, clean_);
  if (poisons_) __asan_poison_memory_region(extent.base, extent.bytes());
}

std::vector<Slab> Heap::remove_idle(std::size_t bytes, std::size_t stale_bytes) {
  constexpr std::uint32_t stale_age = 8;
  const auto age = [&](const Extent* extent) { return slabs_added_ - extent->free_since; };
  std::vector<Extent*> idle;
  clean_.large[whole_slabs].for_each([&](Extent& extent) { idle.push_back(&extent); });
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
  Extent* const idle = clean_.large[whole_slabs].fit(1);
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
  clean_.large[whole_slabs].for_each([&](const Extent& extent) {
    if (extent.bytes() <= limit) largest = std::max(largest, extent.bytes());
  });
  return largest;
}

std::size_t Heap::idle_bytes() const {
  std::size_t bytes = 0;
  clean_.large[whole_slabs].for_each([&](const Extent& extent) { bytes += extent.bytes(); });
  return bytes;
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

Extent* Heap::carve(std::size_t pages, Extent* extent) {
  if (extent == nullptr) return nullptr;
  if (extent->pages == pages || (band_of(pages) == whole_slabs && extent->whole_slab())) {
    remove(*extent);
    extent->unwanted_pages = static_cast<std::uint32_t>(extent->pages - pages);
    return extent;
  }
  FreeSet& set = *extent->holder;
  extents_.reserve(1);
  remove(*extent);
  if (extent->whole_slab()) extent->band = static_cast<std::uint8_t>(band_of(pages));
  place(split(*extent, pages), set);
  return extent;
}

/// Leaves it that many pages, and gives the rest, which is in no set yet.
Extent& Heap::split(Extent& extent, std::size_t pages) {
  Extent& rest = extents_.take();
  rest.band = extent.band;
  rest.base = extent.base + (pages * page_bytes);
  rest.pages = extent.pages - pages;
  rest.ticket = extent.ticket;
  rest.below = &extent;
  rest.above = extent.above;
  if (rest.above != nullptr) rest.above->below = &rest;
  rest.mapped_to = nullptr;
  extent.above = &rest;
  extent.pages = pages;
  extent.unwanted_pages = 0;
  extent.mapped_to = nullptr;
  return rest;
}

bool Heap::reclaim_unwanted_ends(FreeSet& waiting, Ticket ticket) {
  bool any = false;
  for (const auto& entry : slabs_) {
    Extent& block = *entry.second.first;
    if (block.holder != nullptr || !block.whole_slab() || block.unwanted_pages == 0) continue;
    // The page map's wide entries for the block must stay as they are.
    const std::byte* const end =
        aligned_up(block.base + ((block.pages - block.unwanted_pages) * page_bytes), PageMap::coarse_bytes);
    const auto pages = static_cast<std::size_t>(end - block.base) / page_bytes;
    if (pages >= block.pages) continue;
    block.band = whole_slabs - 1;
    insert(split(block, pages), waiting, ticket);
    any = true;
  }
  return any;
}

Piece Heap::take_large(const Request& request, Extent* from) {
  Extent* const extent = carve(request.pages, from);
  if (extent == nullptr) return {};
  return {extent, aligned_up(extent->base, request.alignment)};
}

[[gnu::noinline]] Extent* Heap::make_run(std::size_t size_class, Extent* from) {
  const Request request(class_bytes(size_class), 1);
  runs_.reserve(1);
  Extent* const extent = carve(request.extent_pages(), from);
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

Piece Heap::take_from_any_band(const Request& request) {
  for (const FreeIndex& band : clean_.large) {
    Extent* const from = band.fit(request.extent_pages());
    if (from == nullptr) continue;
    if (!request.small()) return take_large(request, from);
    open_run(request.size_class, from);
    break;
  }
  return take(request);
}

Piece Heap::take(const Request& request) {
  if (!request.small()) return take_large(request, clean_.fit(request.pages));
  Extent*& open = open_runs_[request.size_class];
  if (open == nullptr && !open_run(request.size_class, clean_.fit(request.extent_pages()))) return {};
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
    Extent* const here = waiting.fit(request.pages);
    if (here == nullptr) return {};
    const Extent* const clean = here->pages == request.pages ? nullptr : clean_.fit(request.pages);
    return clean != nullptr && clean->pages < here->pages ? Piece{} : take_large(request, here);
  }
  std::vector<FreeSet::Held>& held = waiting.small[request.size_class];
  if (held.empty()) {
    if (open_runs_[request.size_class] != nullptr) return {};
    const std::size_t slots = run_slots(request.size_class);
    held.reserve(slots);
    Extent* const extent = make_run(request.size_class, waiting.fit(request.extent_pages()));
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

Piece Heap::cut(const Request& request, FreeSet& set, std::size_t most_pages) {
  if (request.small()) return take(request, set);
  Extent* best = nullptr;
  for (const FreeIndex& band : set.large) {
    Extent* const fit = band.fit(request.pages);
    if (fit != nullptr && (best == nullptr || fit->pages < best->pages)) best = fit;
  }
  if (best == nullptr || best->pages > most_pages) return {};
  extents_.reserve(1);
  remove(*best);
  best->unwanted_pages = 0;
  if (best->pages != request.pages) {
    if (best->whole_slab())
      best->band = static_cast<std::uint8_t>(std::min(band_of(best->pages), whole_slabs - 1));
    place(split(*best, request.pages), set);
  }
  return {best, aligned_up(best->base, request.alignment)};
}

Piece Heap::take_any(FreeSet& set) noexcept {
  for (std::vector<FreeSet::Held>& stack : set.small) {
    if (stack.empty()) continue;
    const Piece piece = stack.back().piece;
    stack.pop_back();
    set.bytes -= piece.bytes();
    return piece;
  }
  for (const FreeIndex& band : set.large) {
    Extent* const extent = band.fit(1);
    if (extent == nullptr) continue;
    remove(*extent);
    extent->unwanted_pages = 0;
    return {extent, extent->base};
  }
  return {};
}

void Heap::defer(const Piece& piece, Ticket ticket) noexcept {
  SlotRun& run = *piece.extent->run;
  if (run.deferred_mask == 0) run.next_deferred = std::exchange(deferred_, piece.extent);
  run.deferred_mask |= std::uint64_t{1} << piece.index_in_run();
  run.deferred_ticket = ticket;
}

void Heap::clean_deferred(Ticket passed) noexcept {
  for (Extent** link = &deferred_; *link != nullptr;) {
    Extent& extent = **link;
    SlotRun& run = *extent.run;
    if (run.deferred_ticket > passed) {
      link = &run.next_deferred;
      continue;
    }
    *link = run.next_deferred;
    for (std::uint64_t left = std::exchange(run.deferred_mask, 0); left != 0; left &= left - 1) {
      const auto slot = static_cast<std::size_t>(std::countr_zero(left));
      give({&extent, extent.base + (slot * class_bytes(extent.size_class))});
    }
  }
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
  waiting.for_each_extent([&](Extent& extent) {
    if (extent.ticket > passed) return;
    if (poisons_) __asan_poison_memory_region(extent.base, extent.bytes());
    remove(extent);
    insert(extent, clean_, 0);
  });
}

void Heap::move(FreeSet& from, FreeSet& to) {
  for (std::vector<FreeSet::Held>& stack : from.small) {
    for (; !stack.empty(); stack.pop_back()) {
      give(stack.back().piece, to, stack.back().ticket);
      from.bytes -= stack.back().piece.bytes();
    }
  }
  from.for_each_extent([&](Extent& extent) {
    remove(extent);
    insert(extent, to, extent.ticket);
  });
}

}  // namespace twinmem::detail
