#include "pool/scratch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/out_of_memory.hpp"
#include "base/process.hpp"

namespace twinmem::detail {

ScratchMemory& ScratchMemory::operator=(ScratchMemory&& other) noexcept {
  if (this == &other) return *this;
  release_after({});
  pools_ = other.pools_;
  allocator_ = other.allocator_;
  bytes_ = other.bytes_;
  memory_ = std::exchange(other.memory_, {});
  return *this;
}

void ScratchMemory::release_after(const StreamRef& last_use) noexcept {
  if (!memory_ || unusable_after_fork()) return;
  const AllocatorLock lock = pools_->lock();
  allocator_->deallocate(std::exchange(memory_, {}), last_use);
}

void ScratchMemory::release_idle() noexcept {
  if (!memory_ || unusable_after_fork()) return;
  const AllocatorLock lock = pools_->lock();
  allocator_->deallocate_idle(std::exchange(memory_, {}));
}

ScratchMemory ScratchAllocator::allocate(BudgetedAllocator& allocator, std::size_t bytes, int device,
                                         AllocatorLock& lock) {
  const Request request(std::clamp<std::size_t>(bytes, 1, max_bytes), granule_bytes);
  // Check mode needs pinned scratch memory to flush its quarantine, so such a request must not start a flush.
  const bool must_not_reclaim = allocator.space() == Space::Pinned && reclaimer_.has_quarantine();
  const Allocation memory = (must_not_reclaim ? allocator.allocate(request, {}, device, lock)
                                              : reclaimer_.allocate(allocator, request, {}, device, lock))
                                .memory;
  if (!memory) {
    const Space space = allocator.space();
    const Unlocked unlocked(lock);
    throw_out_of_memory({type_of(space), bytes, "a transfer buffer"},
                        fmt::format("twinmem: no {} memory for a transfer buffer of {}",
                                    space == Space::Device   ? "device"
                                    : space == Space::Pinned ? "pinned"
                                                             : "host",
                                    format_bytes(bytes)));
  }
  ScratchMemory scratch;
  scratch.pools_ = &pools_;
  scratch.allocator_ = &allocator;
  scratch.memory_ = memory;
  scratch.bytes_ = bytes;
  return scratch;
}

ScratchMemory ScratchAllocator::outside_budget(Space space, std::size_t bytes, int device) {
  AllocatorLock lock = pools_.lock();
  return allocate(pools_.staging(space, device), bytes, device, lock);
}

ScratchMemory ScratchAllocator::on_device(std::size_t bytes, int device) {
  AllocatorLock lock = pools_.lock();
  return allocate(pools_.shared().allocator(Space::Device, device), bytes, device, lock);
}

}  // namespace twinmem::detail
