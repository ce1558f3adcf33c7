#include "pool/budgeted_allocator.hpp"

#include <thread>

#include "base/scope_exit.hpp"

namespace twinmem::detail {

bool BudgetedAllocator::charge(std::size_t bytes) noexcept {
  if (bytes > room()) return false;
  charged_ += bytes;
  return true;
}

void BudgetedAllocator::wait_for_upstream_calls(AllocatorLock& lock) {
  // A thread that is inside a user's upstream would wait for itself.
  while (upstream_calls() != 0 && !Upstream::is_in_users_allocator()) {
    const Unlocked unlocked(lock);
    std::this_thread::yield();
  }
}

void BudgetedAllocator::unreserve(std::size_t bytes) noexcept {
  reserved_ -= bytes;
  if (parent_ != nullptr) parent_->refund(bytes);
}

Slab BudgetedAllocator::allocate_slab(std::size_t bytes, std::size_t alignment, int device,
                                      AllocatorLock& lock) {
  Slab slab = {nullptr, bytes};
  if (bytes > room()) return slab;
  if (space_ == Space::Device) device = device_;
  // The bytes are counted before the lock is released, so that threads cannot exceed the budget together.
  reserved_ += bytes;
  if (parent_ != nullptr) parent_->charged_ += bytes;
  ++upstream_calls();
  const ScopeExit count([&] {
    --upstream_calls();
    slab.memory != nullptr ? static_cast<void>(++upstream_allocations_) : unreserve(bytes);
  });
  const Unlocked unlocked(lock);
  if (space_ != Space::Pageable) streams_.note_used(device);
  slab = upstream_.allocate(space_, bytes, alignment, device);
  return slab;
}

void BudgetedAllocator::free_slabs(std::span<const Slab> slabs, AllocatorLock& lock) noexcept {
  if (slabs.empty()) return;
  ++upstream_calls();
  {
    const Unlocked unlocked(lock);
    for (const Slab& slab : slabs) upstream_.deallocate(space_, slab);
  }
  --upstream_calls();
  for (const Slab& slab : slabs) unreserve(slab.requested_bytes());
}

}  // namespace twinmem::detail
