#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "pool/pool_set.hpp"

namespace twinmem::detail {

/// Holds every pool of the process, and the allocator's lock, which guards them and the registry.
class PoolDirectory {
 public:
  PoolDirectory(Streams& streams, AddressIndex& index, const Config& config);

  AllocatorLock lock() const { return AllocatorLock(lock_); }

  // The caller of these functions must hold the lock, which a `visit` may release for a while.

  PoolSet& shared() { return shared_; }
  bool any_named() const { return !named_.empty(); }
  /// Returns the pool of pinned, pageable or device memory for twinmem's own copies and messages. It has no
  /// budget, and serves even when pooling is off.
  Pool& staging(Space space, int device);

  template <class Visit>
  void for_each_set(const Visit& visit) const {
    visit(shared_);
    // NOLINTNEXTLINE(modernize-loop-convert): another thread may add a set meanwhile
    for (std::size_t i = 0; i < named_.size(); ++i) visit(*named_[i]);
  }
  template <class Visit>
  void for_each_allocator(const Visit& visit) const {
    for (const std::unique_ptr<Pool>& pool : staging_) {
      if (pool) visit(*pool);
    }
    for_each_set([&](const PoolSet& set) { set.for_each(visit); });
  }
  template <class Visit>
  void for_each_pool(const Visit& visit) const {
    for_each_allocator([&](BudgetedAllocator& allocator) {
      if (Pool* const pool = allocator.as_pool()) visit(*pool);
    });
  }

  /// Must follow the deallocation of any block that has flags. It frees a closed set after its last block.
  void after_release(PoolSet& set, AllocatorLock& lock) noexcept;

  /// Returns true if every heap's bookkeeping is consistent.
  bool is_consistent() const;
  /// Returns true if any pool's slabs overlap the range.
  bool overlaps(const void* first, std::size_t bytes) const;
  std::size_t reserved_bytes() const;
  std::size_t upstream_allocations() const;

  // These functions take the lock themselves.

  /// Adds memory that twinmem has taken directly from the driver to the statistics. A negative size removes
  /// it.
  TWINMEM_EXPORT void count_unpooled(std::ptrdiff_t bytes) noexcept;
  /// Calls `SpareRoom::expect_releases_with_no_stream` for the shared pools.
  TWINMEM_EXPORT void expect_releases_with_no_stream();
  /// Removes the free lists of an owned stream whose work is over.
  void remove_stream(StreamId stream) noexcept;
  /// Calls `Pool::before_capture` for every pool.
  void before_capture();
  void trim();

  PoolSet& open(PoolAllocator& owner, const PoolOptions& options);
  /// Returns a `PoolAllocator`'s set, and throws `Error` if it has been destroyed. Groups and containers keep
  /// that pointer in their options, so it may dangle, and is only compared.
  PoolSet& set_of(const PoolAllocator* owner) const;
  void trim(PoolSet& set);
  /// The set's memory goes back to its upstream as soon as the set has no blocks.
  void close(PoolSet& set) noexcept;

 private:
  static void free_closed_set(PoolSet& set, AllocatorLock& lock) noexcept;

  mutable AllocatorLock::mutex_type lock_;
  Streams& streams_;
  AddressIndex& index_;
  const Config& config_;
  PoolSet shared_;
  std::vector<std::unique_ptr<PoolSet>> named_;
  Upstream driver_;
  // The pinned pool comes first, then the pageable pool, and then one for each device.
  std::vector<std::unique_ptr<Pool>> staging_;
  std::atomic<bool> expects_releases_with_no_stream_ = false;
  std::size_t unpooled_bytes_ = 0;
  std::size_t unpooled_allocations_ = 0;
};

}  // namespace twinmem::detail
