#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "pool/pool.hpp"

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

  Pools(Streams& streams, PageMap& pages, const Config& config);

  Lock lock() const { return Lock(lock_); }

  // These need the lock.

  Pool& pool(Space space, int device) {
    const auto& pool = pools_[position(space, device)];
    return pool ? *pool : create(space, device);
  }

  Pool& existing(Space space, int device) noexcept { return *pools_[position(space, device)]; }

  /// As `Pool::take`, and on failure it also takes room from other pools and from evictable mirrors.
  Pool::Taken take(Pool& pool, const Request& request, const StreamRef& stream, int device, Lock& lock) {
    if (const Pool::Taken taken = pool.take(request, stream, device, lock); taken.piece) [[likely]] {
      return taken;
    }
    return take_under_pressure(pool, request, stream, device, lock);
  }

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

  /// `evict_one` frees some memory on a device, or returns false. It is called with the lock let go.
  void on_device_pressure(std::function<bool(int device)> evict_one) { evict_one_ = std::move(evict_one); }

 private:
  // Host pools serve every device; the others come in pairs, one for each.
  static constexpr std::size_t staging_position = 2;
  static constexpr std::size_t first_device_position = 3;
  static std::size_t position(Space space, int device) {
    if (space == Space::Pageable) return 0;
    if (space == Space::Pinned) return 1;
    return first_device_position + (2 * static_cast<std::size_t>(device)) + (space == Space::Unified ? 1 : 0);
  }

  void start_favouring_parking();
  Pool& create(Space space, int device);
  Pool::Taken take_under_pressure(Pool& pool, Request request, StreamRef stream, int device, Lock& lock);
  Scratch scratch(Pool& pool, std::size_t bytes, int device, Lock& lock);

  mutable SpinLock lock_;
  Streams& streams_;
  PageMap& pages_;
  const Config& config_;
  std::vector<std::unique_ptr<Pool>> pools_;
  std::atomic<bool> favours_parking_ = false;
  std::size_t unpooled_bytes_ = 0;
  std::size_t unpooled_allocations_ = 0;
  std::function<bool(int)> evict_one_;
};

}  // namespace twinmem::detail
