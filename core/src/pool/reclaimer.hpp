#pragma once

#include <functional>

#include "pool/directory.hpp"

namespace twinmem::detail {

/// Finds room when a pool has none: in other pools, in evictable mirrors, and in the released blocks that
/// check mode holds back. Its calls need the allocator's lock, and let it go meanwhile.
class Reclaimer {
 public:
  Reclaimer(PoolDirectory& pools, Backend& backend) : pools_(pools), backend_(backend) {}

  /// As `Pool::take`. The piece is empty only once all of those have been tried.
  Pool::Taken take(Pool& pool, const Request& request, const StreamRef& stream, int device,
                   Pool::Lock& lock) {
    if (const Pool::Taken taken = pool.take(request, stream, device, lock); taken.piece) [[likely]] {
      return taken;
    }
    return take_under_pressure(pool, request, stream, device, lock);
  }

  /// Counts a user's array against the pinned budget. False if there is no room.
  bool charge_pinned(std::size_t bytes, int device, Pool::Lock& lock);

  /// For device memory from outside the pools, and so called without the lock. Trims and evicts until
  /// `attempt` succeeds.
  bool make_room(int device, std::size_t bytes, const std::function<bool()>& attempt);

  // The layers above set these at start-up. Each is called with the lock let go.

  /// `evict_one` frees some memory on a device, or returns false.
  void set_eviction(std::function<bool(int device)> evict_one) { evict_one_ = std::move(evict_one); }
  /// `flush` gives back the released blocks that are being held, and says whether there were any.
  void set_quarantine(std::function<bool()> flush) { flush_quarantine_ = std::move(flush); }
  bool has_quarantine() const { return flush_quarantine_ != nullptr; }

 private:
  bool flush_quarantine(Pool::Lock& lock);
  Pool::Taken take_under_pressure(Pool& pool, Request request, StreamRef stream, int device,
                                  Pool::Lock& lock);

  /// False if the device could not hold that much even if it were empty. Called without the lock.
  bool worth_evicting_for(std::size_t bytes, int device);

  PoolDirectory& pools_;
  Backend& backend_;
  std::array<std::atomic<std::size_t>, max_devices> capacities_ = {};  // zero until asked for
  std::function<bool(int)> evict_one_;
  std::function<bool()> flush_quarantine_;
};

}  // namespace twinmem::detail
