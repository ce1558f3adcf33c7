#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "pool/tenant.hpp"

namespace twinmem::detail {

/// Every pool of the process, and the one lock that guards them and the registry.
class PoolDirectory {
 public:
  using Lock = Pool::Lock;

  PoolDirectory(Streams& streams, AddressIndex& index, const Config& config);

  Lock lock() const { return Lock(lock_); }

  /// At start-up. See `Pool::Terms`.
  void set_cache_drain(std::function<void()> drain) { shared_.set_cache_drain(std::move(drain)); }

  // These need the lock.

  Tenant& shared() { return shared_; }

  /// `visit` may let go of the lock.
  template <class Visit>
  void for_each_tenant(const Visit& visit) const {
    visit(shared_);
    // NOLINTNEXTLINE(modernize-loop-convert): a tenant may be added meanwhile
    for (std::size_t i = 0; i < named_.size(); ++i) visit(*named_[i]);
  }

  /// The same, for every pool.
  template <class Visit>
  void for_each_pool(const Visit& visit) const {
    for (const std::unique_ptr<Pool>& pool : staging_) {
      if (pool) visit(*pool);
    }
    for_each_tenant([&](const Tenant& tenant) { tenant.for_each(visit); });
  }
  bool any_named() const { return !named_.empty(); }
  /// Returns the pool of pinned or device memory for the library's own copies and messages. It has no budget.
  Pool& staging(Space space, int device);

  /// Call once a block that is not a plain one of the shared pools has given its memory back.
  void after_release(Tenant& tenant, Lock& lock) noexcept;

  /// Whether every heap's books are sound.
  bool valid() const;
  bool overlaps(const void* first, std::size_t bytes) const;
  std::size_t reserved_bytes() const;
  std::size_t upstream_allocations() const;

  // These take the lock.

  /// Enters memory that the library takes from the driver directly in the statistics, or takes it out.
  void count_unpooled(std::ptrdiff_t bytes) noexcept;
  /// See `Pool::favour_parking`.
  void favour_parking() {
    if (!favours_parking_.load(std::memory_order_relaxed)) start_favouring_parking();
  }
  void retire(StreamId stream) noexcept;
  void trim();
  /// See `Pool::mark_lanes`.
  void mark_lanes();

  Tenant& open(PoolAllocator& owner, const PoolOptions& options);
  void trim(Tenant& tenant);
  /// Its memory goes back as soon as it has no blocks.
  void close(Tenant& tenant) noexcept;

 private:
  void start_favouring_parking();
  void wind_up(Tenant& tenant, Lock& lock) noexcept;

  mutable Lock::mutex_type lock_;
  Streams& streams_;
  AddressIndex& index_;
  const Config& config_;
  Tenant shared_;
  std::vector<std::unique_ptr<Tenant>> named_;
  Upstream driver_;
  std::vector<std::unique_ptr<Pool>> staging_;  // The pinned pool comes first, and then one for each device.
  std::atomic<bool> favours_parking_ = false;
  std::size_t unpooled_bytes_ = 0;
  std::size_t unpooled_allocations_ = 0;
};

}  // namespace twinmem::detail
