#include "pool/pool_directory.hpp"

#include <algorithm>
#include <utility>

#include <twinmem/error.hpp>

#include "base/warnings.hpp"

namespace twinmem::detail {

namespace {

/// Runs work under the lock. If the work throws, it releases the lock to warn.
template <class Work>
void or_warn_unlocked(AllocatorLock& lock, const Work& work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    const Unlocked unlocked(lock);
    warn("giving memory back", error.what());
  }
}

}  // namespace

PoolDirectory::PoolDirectory(Streams& streams, AddressIndex& index, const Config& config)
    : streams_(streams),
      index_(index),
      config_(config),
      shared_(streams, index, config, nullptr),
      driver_(streams.backend(), index),
      staging_(2 + static_cast<std::size_t>(streams.backend().traits().device_count)) {}

void PoolDirectory::expect_releases_with_no_stream() {
  if (expects_releases_with_no_stream_.load(std::memory_order_relaxed)) return;
  const AllocatorLock held = lock();
  expects_releases_with_no_stream_ = true;
  shared_.expect_releases_with_no_stream();
}

void PoolDirectory::after_release(PoolSet& set, AllocatorLock& lock) noexcept {
  or_warn_unlocked(lock,
                   [&] { set.for_each([&](BudgetedAllocator& each) { each.finish_deallocations(lock); }); });
  if (&set == &shared_) return;
  if (set.owner() == nullptr && set.blocks() == 1) free_closed_set(set, lock);
  set.remove_block();
}

PoolSet& PoolDirectory::open(PoolAllocator& owner, const PoolOptions& options) {
  std::shared_ptr<Allocator> earlier;
  const AllocatorLock held = lock();
  auto reusable = std::ranges::find_if(named_, [](const auto& set) { return set->can_be_reused(); });
  if (reusable == named_.end()) {
    reusable = named_.insert(reusable, std::make_unique<PoolSet>(streams_, index_, config_, &shared_));
  }
  earlier = (*reusable)->open(owner, options);
  return **reusable;
}

[[gnu::noinline]] PoolSet& PoolDirectory::set_of(const PoolAllocator* owner) const {
  const AllocatorLock held = lock();
  const auto found = std::ranges::find(named_, owner, &PoolSet::owner);
  if (found == named_.end()) {
    throw Error(
        "twinmem: the pool in the options has been destroyed; keep a pool for as long as a group or a "
        "container allocates from it");
  }
  return **found;
}

void PoolDirectory::trim(PoolSet& set) {
  AllocatorLock held = lock();
  set.for_each([&](BudgetedAllocator& each) { each.trim(held); });
}

void PoolDirectory::close(PoolSet& set) noexcept {
  AllocatorLock held = lock();
  set.close();
  set.add_block();
  after_release(set, held);
}

/// The caller's block is still counted, so that the set is not opened again meanwhile.
void PoolDirectory::free_closed_set(PoolSet& set, AllocatorLock& lock) noexcept {
  or_warn_unlocked(lock, [&] { set.for_each([&](BudgetedAllocator& each) { each.trim(lock); }); });
  if (set.reserved_bytes() != 0) return;
  std::shared_ptr<Allocator> upstream = set.take_upstream();
  const Unlocked unlocked(lock);
  upstream.reset();
}

bool PoolDirectory::is_consistent() const {
  bool consistent = true;
  for_each_pool([&](Pool& pool) { consistent = consistent && pool.heap().is_consistent(); });
  return consistent;
}

bool PoolDirectory::overlaps(const void* first, std::size_t bytes) const {
  bool found = false;
  for_each_pool([&](Pool& pool) { found = found || pool.heap().overlaps(first, bytes); });
  return found;
}

std::size_t PoolDirectory::reserved_bytes() const {
  std::size_t total = unpooled_bytes_;
  for_each_allocator([&](const BudgetedAllocator& each) { total += each.reserved_bytes(); });
  return total;
}

std::size_t PoolDirectory::upstream_allocations() const {
  std::size_t total = unpooled_allocations_;
  for_each_allocator([&](const BudgetedAllocator& each) { total += each.upstream_allocations(); });
  return total;
}

Pool& PoolDirectory::staging(Space space, int device) {
  const std::size_t host_index = space == Space::Pinned ? 0 : 1;
  std::unique_ptr<Pool>& pool =
      staging_.at(space == Space::Device ? 2 + static_cast<std::size_t>(device) : host_index);
  if (!pool) pool = std::make_unique<Pool>(streams_, driver_, Pool::Options{space, device}, index_.pages());
  return *pool;
}

void PoolDirectory::count_unpooled(std::ptrdiff_t bytes) noexcept {
  const AllocatorLock held = lock();
  unpooled_bytes_ += static_cast<std::size_t>(bytes);
  if (bytes > 0) ++unpooled_allocations_;
}

void PoolDirectory::remove_stream(StreamId stream) noexcept {
  const AllocatorLock held = lock();
  for_each_pool([&](Pool& pool) { pool.free_lists().remove(stream); });
}

void PoolDirectory::before_capture() {
  const AllocatorLock held = lock();
  for_each_pool([](Pool& pool) { pool.before_capture(); });
}

void PoolDirectory::trim() {
  AllocatorLock held = lock();
  for_each_allocator([&](BudgetedAllocator& each) { each.trim(held); });
}

}  // namespace twinmem::detail
