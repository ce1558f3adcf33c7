#include "pool/pass_through_allocator.hpp"

#include <memory>
#include <utility>

#include "base/scope_exit.hpp"

namespace twinmem::detail {

BudgetedAllocator::Result PassThroughAllocator::allocate(const Request& request, const StreamRef& /*stream*/,
                                                         int device, AllocatorLock& lock) {
  if (!fits_budget(request)) return {};
  finish_deallocations(lock);
  auto extent = std::make_unique<WholeSlab>();
  extent->slab = allocate_slab(request.exact_bytes, std::max(request.alignment, granule_bytes), device, lock);
  if (extent->slab.memory == nullptr) return {};
  std::byte* const address = extent->base = aligned_up(extent->slab.memory, request.alignment);
  ++allocations_;
  return {{extent.release(), address}};
}

void PassThroughAllocator::finish_deallocations(AllocatorLock& lock) {
  Extent* next = std::exchange(released_, nullptr);
  if (next == nullptr) return;
  ++upstream_calls();
  const ScopeExit keep_the_rest([&] {
    --upstream_calls();
    while (next != nullptr) push_front(released_, *std::exchange(next, next->next));
  });
  {
    const Unlocked unlocked(lock);
    streams().wait_all();
  }
  for (; next != nullptr; --allocations_) {
    // NOLINTNEXTLINE(*-static-cast-downcast): `allocate` makes every extent
    const std::unique_ptr<WholeSlab> extent(static_cast<WholeSlab*>(std::exchange(next, next->next)));
    free_slabs({&extent->slab, 1}, lock);
  }
}

}  // namespace twinmem::detail
