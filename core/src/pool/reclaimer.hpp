#pragma once

#include <functional>

#include "pool/pool_directory.hpp"

namespace twinmem::detail {

/// Finds room when an allocator has none: in other pools, in evictable mirrors, and in the released blocks
/// that check mode keeps in quarantine. A call that is given the allocator's lock may release it for a while.
class Reclaimer {
 public:
  Reclaimer(PoolDirectory& pools, Backend& backend) : pools_(pools), backend_(backend) {}

  /// Calls `BudgetedAllocator::allocate`, and fails only once it has looked for room in all those places.
  BudgetedAllocator::Result allocate(BudgetedAllocator& allocator, const Request& request,
                                     const StreamRef& stream, int device, AllocatorLock& lock) {
    if (const BudgetedAllocator::Result result = allocator.allocate(request, stream, device, lock))
        [[likely]] {
      return result;
    }
    return make_room_and_allocate(allocator, request, stream, device, lock);
  }

  /// Counts an adopted array against the pinned budget. Returns false if there is no room.
  bool charge_pinned(std::size_t bytes, int device, AllocatorLock& lock);

  /// Trims and evicts until `attempt` succeeds in allocating `bytes` of device memory outside the pools.
  /// Returns false if it never does. The caller must not hold the lock.
  TWINMEM_EXPORT bool make_room(int device, std::size_t bytes, const std::function<bool()>& attempt);

  // Later layers set these two functions at start-up. Both are called without the lock.

  /// `evict_one` frees some memory on a device, or returns false.
  void set_eviction(std::function<bool(int device)> evict_one) { evict_one_ = std::move(evict_one); }
  /// `flush` deallocates the blocks in quarantine, and returns true if there were any.
  void set_quarantine(std::function<bool()> flush) { flush_quarantine_ = std::move(flush); }
  bool has_quarantine() const { return flush_quarantine_ != nullptr; }

 private:
  bool flush_quarantine(AllocatorLock& lock);
  BudgetedAllocator::Result make_room_and_allocate(BudgetedAllocator& allocator, Request request,
                                                   StreamRef stream, int device, AllocatorLock& lock);
  /// Returns false if even an empty device could not hold that much. The caller must not hold the lock.
  bool is_worth_evicting_for(std::size_t bytes, int device);

  PoolDirectory& pools_;
  Backend& backend_;
  std::array<std::atomic<std::size_t>, max_devices> capacities_ = {};  // Each is 0 until it is first needed.
  std::function<bool(int)> evict_one_;
  std::function<bool()> flush_quarantine_;
};

}  // namespace twinmem::detail
