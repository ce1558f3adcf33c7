#pragma once

#include "pool/budgeted_allocator.hpp"

namespace twinmem::detail {

/// Takes the place of a `Pool` when pooling is off. It makes one upstream allocation of the exact size for
/// each request, so that tools such as `compute-sanitizer` see its bounds.
class PassThroughAllocator final : public BudgetedAllocator {
 public:
  PassThroughAllocator(Streams& streams, Upstream& upstream, const Options& options)
      : BudgetedAllocator(streams, upstream, options) {}

  Result allocate(const Request& request, const StreamRef& stream, int device, AllocatorLock& lock) override;
  void deallocate(const Allocation& memory, const StreamRef& /*stream*/) noexcept override {
    deallocate_idle(memory);
  }
  void deallocate_idle(const Allocation& memory) noexcept override { push_front(released_, *memory.extent); }
  /// Waits for the device, and frees what has been deallocated.
  void finish_deallocations(AllocatorLock& lock) override;
  void trim(AllocatorLock& lock) override { finish_deallocations(lock); }

  std::size_t cost_of(const Request& request) const override { return request.exact_bytes; }
  void add_usage(Usage& usage) const override {
    usage.counts.reserved_bytes += reserved_bytes();
    usage.counts.blocks += allocations_;
  }

 private:
  struct WholeSlab : Extent {
    Slab slab;
  };

  Extent* released_ = nullptr;
  std::size_t allocations_ = 0;
};

}  // namespace twinmem::detail
