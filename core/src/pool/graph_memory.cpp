#include "pool/graph_memory.hpp"

#include <algorithm>
#include <bit>
#include <new>

namespace twinmem::detail {
namespace {

/// A block is not cut from a free range that is larger by more than this factor, and larger than the slabs of
/// its class, since a later block of that size would then need a second one.
constexpr std::size_t largest_cut = 8;

}  // namespace

Allocation GraphMemory::reuse(Pool& pool, const Request& request, ReuseKey key, std::size_t most_pages) {
  if (key == unordered) return {};
  for (const ReuseKey from : {key, joined}) {
    const auto set = sets_.find({&pool, from});
    if (set == sets_.end()) continue;
    if (const Allocation memory = pool.heap().cut(request, set->second, most_pages)) return memory;
  }
  return {};
}

/// Adds a barrier if that is worth while, and returns true if memory has thereby become available to `key`.
bool GraphMemory::try_barrier(Pool& pool, ReuseKey key, const Barrier& barrier) {
  if (barrier.capture == nullptr) return false;
  std::size_t waiting = 0;
  for (const auto& [owner, set] : sets_) {
    if (owner.first == &pool && owner.second != key && owner.second != joined) waiting += set.bytes;
  }
  if (waiting < barrier.least_bytes) return false;
  barrier.capture->add_barrier();
  for (auto set = sets_.begin(); set != sets_.end();) {
    const auto [its_pool, its_key] = set->first;
    if (its_key != joined) its_pool->heap().move(set->second, sets_[{its_pool, joined}]);
    set = its_key == joined ? std::next(set) : sets_.erase(set);
  }
  return true;
}

/// Returns the free bytes that `key` could have used, if all of them lie in ranges that are too short.
std::size_t GraphMemory::outgrown_bytes(Pool& pool, const Request& request, ReuseKey key) {
  std::size_t bytes = 0;
  for (auto set = sets_.lower_bound({&pool, 0}); set != sets_.end() && set->first.first == &pool; ++set) {
    if (set->first.second != key && set->first.second != joined) continue;
    const auto suffices = [&](const FreeIndex& index) { return index.fit(request.pages) != nullptr; };
    if (std::ranges::any_of(set->second.large, suffices)) return 0;
    bytes += set->second.bytes;
  }
  return bytes;
}

/// Captured addresses are fixed, so a range that later blocks outgrow cannot be exchanged for a longer one.
/// Each new range is therefore as long as all outgrown ones together, which bounds the total at four times
/// the largest block. An idle slab is better still, since a step that has run before leaves one of the right
/// size.
Allocation GraphMemory::allocate_with_room_to_grow(Pool& pool, const Request& request, ReuseKey key,
                                                   AllocatorLock& lock) {
  if (key == unordered) {
    pool.collect_for(request, lock);
    return {};
  }
  const std::size_t bytes = request.bytes();
  const std::size_t outgrown = outgrown_bytes(pool, request, key);
  const bool growing = 2 * outgrown >= bytes;
  if (!growing && slab_class_of(request.pages) != whole_slabs && pool.heap().can_serve(request)) return {};
  pool.collect_for(request, lock);
  if (!growing && slab_class_of(request.pages) != whole_slabs) return {};

  const std::size_t idle = pool.largest_unused_slab((growing ? largest_cut : 2) * bytes);
  const std::size_t wanted = idle >= bytes ? idle : std::min({outgrown, 2 * bytes, pool.room()});
  if (wanted <= bytes) return {};
  const Allocation range = pool.allocate({wanted, granule_bytes}, {}, pool.device(), lock).memory;
  if (!range) return {};
  keep(pool, range, key);
  return reuse(pool, request, key, max_bytes);
}

Allocation GraphMemory::allocate(Pool& pool, const Request& request, ReuseKey key, const Barrier& barrier,
                                 AllocatorLock& lock) {
  const std::size_t most_pages =
      std::max(largest_cut * request.pages, most_slab_pages(request.extent_pages()));
  Allocation memory = reuse(pool, request, key, most_pages);
  if (!memory && try_barrier(pool, key, barrier)) memory = reuse(pool, request, key, most_pages);
  if (!memory && !request.small()) memory = allocate_with_room_to_grow(pool, request, key, lock);
  if (!memory) memory = pool.allocate(request, {}, pool.device(), lock).memory;
  if (!memory) memory = reuse(pool, request, key, max_bytes);
  if (!memory && try_barrier(pool, key, {barrier.capture, 1})) memory = reuse(pool, request, key, max_bytes);
  return memory ? memory : reclaimer_.allocate(pool, request, {}, pool.device(), lock).memory;
}

void GraphMemory::expect_block(PoolSet& set) {
  kept_.reserve(std::bit_ceil(kept_.size() + expected_sides_ + 2));
  if (&set != &pools_.shared() && std::ranges::count(named_pools_, &set) == 0) {
    named_pools_.push_back(&set);
    set.add_block();
  }
  expected_sides_ += 2;
}

void GraphMemory::keep(BudgetedAllocator& allocator, const Allocation& memory, ReuseKey key) noexcept {
  if (ended_) return allocator.deallocate(memory, {});
  try {
    // The host may have written to any other kind while the graph was captured, and launches read that.
    if (Pool* const pool = allocator.as_pool();
        capturing_ && pool != nullptr && pool->space() == Space::Device)
      return pool->heap().deallocate(memory, sets_[{pool, key}], 0);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is kept below, and not reused
  }
  kept_.push_back({&allocator, memory});
}

void GraphMemory::end_capture() noexcept {
  capturing_ = false;
  try {
    for (auto set = sets_.begin(); set != sets_.end(); set = sets_.erase(set)) {
      while (set->second.bytes != 0) {
        kept_.reserve(std::bit_ceil(kept_.size() + expected_sides_ + 1));
        kept_.push_back({set->first.first, Heap::remove_any(set->second)});
      }
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): `end_graph` finds the rest in the sets
  }
}

void GraphMemory::end_graph(AllocatorLock& lock) noexcept {
  ended_ = true;
  for (auto& [key, set] : sets_) {
    while (const Allocation memory = Heap::remove_any(set)) key.first->deallocate(memory, {});
  }
  sets_.clear();
  for (const auto& [allocator, memory] : std::exchange(kept_, {})) allocator->deallocate(memory, {});
  for (PoolSet* const pools : std::exchange(named_pools_, {})) pools_.after_release(*pools, lock);
  pools_.after_release(pools_.shared(), lock);
}

}  // namespace twinmem::detail
