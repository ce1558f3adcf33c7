#include "pool/graph_memory.hpp"

#include <algorithm>
#include <bit>
#include <new>

namespace twinmem::detail {
namespace {

/// A block is not cut from a free range that is larger by more than this factor, and larger than its band's
/// slabs, since a later block of that size would then need a second one.
constexpr std::size_t largest_cut = 8;

}  // namespace

Piece GraphMemory::reuse(Pool& pool, const Request& request, Order order, std::size_t most_pages) {
  if (order == unordered) return {};
  for (const Order from : {order, joined}) {
    const auto set = sets_.find({&pool, from});
    if (set == sets_.end()) continue;
    if (const Piece piece = pool.heap().cut(request, set->second, most_pages)) return piece;
  }
  return {};
}

/// Returns whether any memory has become available to `order`.
bool GraphMemory::join(Pool& pool, Order order, const Joining& joining) {
  if (joining.capture == nullptr) return false;
  std::size_t waiting = 0;
  for (const auto& [key, set] : sets_) {
    if (key.first == &pool && key.second != order && key.second != joined) waiting += set.bytes;
  }
  if (waiting < joining.worth_bytes) return false;
  joining.capture->add_barrier();
  for (auto set = sets_.begin(); set != sets_.end();) {
    const auto [its_pool, its_order] = set->first;
    if (its_order != joined) its_pool->heap().move(set->second, sets_[{its_pool, joined}]);
    set = its_order == joined ? std::next(set) : sets_.erase(set);
  }
  return true;
}

/// The free bytes that `order` could have used, if all of them lie in ranges that are too short.
std::size_t GraphMemory::outgrown_bytes(Pool& pool, const Request& request, Order order) {
  std::size_t bytes = 0;
  for (auto set = sets_.lower_bound({&pool, 0}); set != sets_.end() && set->first.first == &pool; ++set) {
    if (set->first.second != order && set->first.second != joined) continue;
    const auto suffices = [&](const FreeIndex& band) { return band.fit(request.pages) != nullptr; };
    if (std::ranges::any_of(set->second.large, suffices)) return 0;
    bytes += set->second.bytes;
  }
  return bytes;
}

/// Captured addresses are fixed, so a range that later blocks outgrow cannot be exchanged for a longer one.
/// Each new range is therefore as long as all outgrown ones together, which bounds the total at four times
/// the largest block. An idle slab is better still, since a step that has run before leaves one of the right
/// size.
Piece GraphMemory::take_with_room_to_grow(Pool& pool, const Request& request, Order order, Pool::Lock& lock) {
  if (order == unordered) {
    pool.collect_for(request, lock);
    return {};
  }
  const std::size_t bytes = request.bytes();
  const std::size_t outgrown = outgrown_bytes(pool, request, order);
  const bool growing = 2 * outgrown >= bytes;
  if (!growing && band_of(request.pages) != whole_slabs && pool.heap().can_serve(request)) return {};
  pool.collect_for(request, lock);
  if (!growing && band_of(request.pages) != whole_slabs) return {};

  const std::size_t idle = pool.largest_unused_slab((growing ? largest_cut : 2) * bytes);
  const std::size_t wanted = idle >= bytes ? idle : std::min({outgrown, 2 * bytes, pool.room()});
  if (wanted <= bytes) return {};
  const Piece range = pool.take({wanted, granule_bytes}, {}, pool.device(), lock).piece;
  if (!range) return {};
  keep(pool, range, order);
  return reuse(pool, request, order, max_bytes);
}

Piece GraphMemory::take(Pool& pool, const Request& request, Order order, const Joining& joining,
                        Pool::Lock& lock) {
  const std::size_t most_pages =
      std::max(largest_cut * request.pages, most_slab_pages(request.extent_pages()));
  Piece piece = reuse(pool, request, order, most_pages);
  if (!piece && join(pool, order, joining)) piece = reuse(pool, request, order, most_pages);
  if (!piece && !request.small()) piece = take_with_room_to_grow(pool, request, order, lock);
  if (!piece) piece = pool.take(request, {}, pool.device(), lock).piece;
  if (!piece) piece = reuse(pool, request, order, max_bytes);
  if (!piece && join(pool, order, {joining.capture, 1})) piece = reuse(pool, request, order, max_bytes);
  return piece ? piece : reclaimer_.take(pool, request, {}, pool.device(), lock).piece;
}

void GraphMemory::expect_block(Tenant& tenant) {
  kept_.reserve(std::bit_ceil(kept_.size() + expected_pieces_ + 2));
  if (&tenant != &pools_.shared() && std::ranges::count(tenants_, &tenant) == 0) {
    tenants_.push_back(&tenant);
    tenant.add_block();
  }
  expected_pieces_ += 2;
}

void GraphMemory::keep(Pool& pool, const Piece& piece, Order order) noexcept {
  if (ended_) return pool.give(piece, {});
  try {
    // The host may have written to any other kind while the graph was captured, and launches read that.
    if (capturing_ && pool.pooled() && pool.space() == Space::Device)
      return pool.heap().give(piece, sets_[{&pool, order}], 0);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is kept below, and not reused
  }
  kept_.push_back({&pool, piece});
}

void GraphMemory::end_capture() noexcept {
  capturing_ = false;
  try {
    for (auto set = sets_.begin(); set != sets_.end(); set = sets_.erase(set)) {
      while (set->second.bytes != 0) {
        kept_.reserve(std::bit_ceil(kept_.size() + expected_pieces_ + 1));
        kept_.push_back({set->first.first, Heap::take_any(set->second)});
      }
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): `end_graph` finds the rest in the sets
  }
}

void GraphMemory::end_graph(Pool::Lock& lock) noexcept {
  ended_ = true;
  for (auto& [key, set] : sets_) {
    while (const Piece piece = Heap::take_any(set)) key.first->give(piece, {});
  }
  sets_.clear();
  for (const auto& [pool, piece] : std::exchange(kept_, {})) pool->give(piece, {});
  for (Tenant* const tenant : std::exchange(tenants_, {})) pools_.after_release(*tenant, lock);
  pools_.after_release(pools_.shared(), lock);
}

}  // namespace twinmem::detail
