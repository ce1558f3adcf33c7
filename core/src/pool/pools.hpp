#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "pool/pool_set.hpp"

namespace twinmem::detail {

class Pools;

/// Memory for the library's own use, outside the registry. If it is simply dropped, any stream may still be
/// using it.
class TWINMEM_EXPORT Scratch {
 public:
  Scratch() = default;
  Scratch(Pools& pools, Pool& pool, const Piece& piece) : pools_(&pools), pool_(&pool), piece_(piece) {}
  Scratch(Scratch&& other) noexcept { *this = std::move(other); }
  Scratch& operator=(Scratch&& other) noexcept;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { release_after({}); }

  std::byte* data() const { return piece_.address; }

  void release_after(const StreamRef& last_use) noexcept;
  void release_idle() noexcept;
  /// For memory that someone else may still write at any time.
  void abandon() noexcept { piece_ = {}; }

 private:
  Pools* pools_ = nullptr;
  Pool* pool_ = nullptr;
  Piece piece_;
};

/// Every pool of the process, and the one lock that guards them and the registry.
class TWINMEM_EXPORT Pools {
 public:
  using Lock = Pool::Lock;

  Pools(Streams& streams, AddressIndex& index, const Config& config);

  Lock lock() const { return Lock(lock_); }

  // These need the lock.

  PoolSet& shared() { return shared_; }

  /// `visit` may let go of the lock.
  template <class Visit>
  void for_each_set(const Visit& visit) const {
    visit(shared_);
    // NOLINTNEXTLINE(modernize-loop-convert): a set may be added meanwhile
    for (std::size_t i = 0; i < named_.size(); ++i) visit(*named_[i]);
  }

  /// As `Pool::take`, and on failure it also takes room from other pools and from evictable mirrors.
  Pool::Taken take(Pool& pool, const Request& request, const StreamRef& stream, int device, Lock& lock) {
    if (const Pool::Taken taken = pool.take(request, stream, device, lock); taken.piece) [[likely]] {
      return taken;
    }
    return take_under_pressure(pool, request, stream, device, lock);
  }

  /// Call once a block that is not a plain one of the shared pools has given its memory back.
  void after_release(PoolSet& set, Lock& lock) noexcept;
  bool charge_pinned(std::size_t bytes, int device, Lock& lock);

  /// Whether every heap's books are sound.
  bool valid() const;
  bool overlaps(const void* first, std::size_t bytes) const;
  std::size_t reserved_bytes() const;
  std::size_t upstream_allocations() const;

  // These take the lock.

  /// Pinned memory outside the budget, so that users' arrays cannot starve messages and copies.
  Scratch staging(std::size_t bytes, int device);
  Scratch device_scratch(std::size_t bytes, int device);
  /// Enters memory that the library takes from the driver directly in the statistics, or takes it out.
  void count_unpooled(std::ptrdiff_t bytes) noexcept;
  /// See `Pool::favour_parking`.
  void favour_parking() {
    if (!favours_parking_.load(std::memory_order_relaxed)) start_favouring_parking();
  }
  void retire(StreamId stream) noexcept;
  void trim();

  PoolSet& open(PoolAllocator& owner, const PoolOptions& options);
  void trim(PoolSet& set);
  /// Its memory goes back as soon as it has no blocks.
  void close(PoolSet& set) noexcept;

  /// `evict_one` frees some memory on a device, or returns false. It is called with the lock let go.
  void on_device_pressure(std::function<bool(int device)> evict_one) { evict_one_ = std::move(evict_one); }

  /// `relieve` gives back released memory that is being held from the pools. It too is called with the lock
  /// let go.
  void on_pressure(std::function<bool()> relieve) { relieve_ = std::move(relieve); }

 private:
  template <class Visit>
  void for_each_pool(const Visit& visit) const {
    if (staging_) visit(*staging_);
    for_each_set([&](const PoolSet& set) { set.for_each(visit); });
  }

  /// False if nothing was being held.
  bool relieve(Lock& lock);
  void start_favouring_parking();
  void wind_up(PoolSet& set, Lock& lock) noexcept;
  Pool::Taken take_under_pressure(Pool& pool, Request request, StreamRef stream, int device, Lock& lock);
  Scratch scratch(Pool& pool, std::size_t bytes, int device, Lock& lock);

  mutable Lock::mutex_type lock_;
  Streams& streams_;
  AddressIndex& index_;
  const Config& config_;
  PoolSet shared_;
  std::vector<std::unique_ptr<PoolSet>> named_;
  Upstream driver_;
  std::unique_ptr<Pool> staging_;
  std::atomic<bool> favours_parking_ = false;
  std::size_t unpooled_bytes_ = 0;
  std::size_t unpooled_allocations_ = 0;
  std::function<bool(int)> evict_one_;
  std::function<bool()> relieve_;
};

}  // namespace twinmem::detail
