#pragma once

#include <cstddef>

#include "pool/reclaimer.hpp"

namespace twinmem::detail {

/// Owns pooled memory that twinmem uses itself, and that is not in the registry. The destructor assumes that
/// any stream may still be using the memory.
class TWINMEM_EXPORT ScratchMemory {
 public:
  ScratchMemory() = default;
  ScratchMemory(ScratchMemory&& other) noexcept { *this = std::move(other); }
  ScratchMemory& operator=(ScratchMemory&& other) noexcept;
  ScratchMemory(const ScratchMemory&) = delete;
  ScratchMemory& operator=(const ScratchMemory&) = delete;
  ~ScratchMemory() { release_after({}); }

  std::byte* data() const { return memory_.address; }
  std::size_t bytes() const { return memory_ ? bytes_ : 0; }

  // Each of these three leaves the object empty.
  void release_after(const StreamRef& last_use) noexcept;
  void release_idle() noexcept;
  /// Leaks the memory, because another process or MPI may still write to it at any time.
  void abandon() noexcept { memory_ = {}; }

 private:
  friend class ScratchAllocator;

  PoolDirectory* pools_ = nullptr;
  BudgetedAllocator* allocator_ = nullptr;
  Allocation memory_;
  std::size_t bytes_ = 0;
};

/// Allocates `ScratchMemory`, or throws `OutOfMemory`. The class is thread-safe.
class TWINMEM_EXPORT ScratchAllocator {
 public:
  ScratchAllocator(PoolDirectory& pools, Reclaimer& reclaimer) : pools_(pools), reclaimer_(reclaimer) {}

  /// Returns memory that no budget counts, so that users' arrays cannot starve messages and copies.
  ScratchMemory outside_budget(Space space, std::size_t bytes, int device);
  ScratchMemory outside_budget(Side side, std::size_t bytes, int device) {
    return outside_budget(side == Side::Host ? Space::Pinned : Space::Device, bytes, device);
  }
  ScratchMemory pinned(std::size_t bytes, int device) { return outside_budget(Side::Host, bytes, device); }
  /// Returns device memory that counts against the device's budget.
  ScratchMemory on_device(std::size_t bytes, int device);

 private:
  ScratchMemory allocate(BudgetedAllocator& allocator, std::size_t bytes, int device, AllocatorLock& lock);

  PoolDirectory& pools_;
  Reclaimer& reclaimer_;
};

}  // namespace twinmem::detail
