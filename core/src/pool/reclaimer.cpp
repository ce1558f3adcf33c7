#include "pool/reclaimer.hpp"

namespace twinmem::detail {

bool Reclaimer::flush_quarantine(AllocatorLock& lock) {
  if (!flush_quarantine_) return false;
  const Unlocked unlocked(lock);
  return flush_quarantine_();
}

bool Reclaimer::is_worth_evicting_for(std::size_t bytes, int device) {
  std::atomic<std::size_t>& capacity = capacities_.at(static_cast<std::size_t>(device));
  if (capacity == 0) capacity = backend_.devices().capacity(device);
  return evict_one_ && bytes <= capacity;
}

bool Reclaimer::make_room(int device, std::size_t bytes, const std::function<bool()>& attempt) {
  if (flush_quarantine_) flush_quarantine_();
  for (pools_.trim(); !attempt(); pools_.trim()) {
    if (!is_worth_evicting_for(bytes, device) || !evict_one_(device)) return false;
  }
  return true;
}

[[gnu::noinline]] BudgetedAllocator::Result Reclaimer::make_room_and_allocate(BudgetedAllocator& allocator,
                                                                              Request request,
                                                                              StreamRef stream, int device,
                                                                              AllocatorLock& lock) {
  if (!allocator.fits_budget(request)) return {};
  const auto evicted = [&] {
    const Unlocked unlocked(lock);
    return is_worth_evicting_for(allocator.cost_of(request), device) && evict_one_(device);
  };
  // Trimming other pools cannot make room in a named pool's own budget.
  const auto others_can_help = [&] {
    return allocator.parent() == nullptr || allocator.cost_of(request) <= allocator.own_room();
  };
  const auto trim_all_and_allocate = [&] {
    pools_.for_each_allocator([&](BudgetedAllocator& other) { other.trim(lock); });
    return allocator.allocate(request, stream, device, lock);
  };
  // The pool's own idle slabs stay, since it may be able to use them as they are. A device's pool for
  // messages shares no budget with the others, but does share the device.
  const auto trim_same_budget_and_allocate = [&] {
    pools_.for_each_allocator([&](BudgetedAllocator& other) {
      const bool on_same_device = allocator.space() == Space::Device && other.space() == Space::Device &&
                                  other.device() == allocator.device();
      if (&other != &allocator && (on_same_device || &other.root() == &allocator.root())) other.trim(lock);
    });
    return allocator.allocate(request, stream, device, lock);
  };
  BudgetedAllocator::Result result;
  // Other threads may allocate the flushed memory, and release it into quarantine again.
  for (int round = 0; flush_quarantine_ && round < 1000 && !result; ++round) {
    const bool flushed = flush_quarantine(lock);
    result = allocator.allocate(request, stream, device, lock);
    if (!flushed) break;
  }
  if (!result && pools_.any_named() && others_can_help()) result = trim_same_budget_and_allocate();
  while (!result && allocator.space() == Space::Device && others_can_help() && evicted()) {
    result = trim_same_budget_and_allocate();
  }
  // Trimming other kinds of memory helps only if the machine is short of memory, and not the budget.
  return result || allocator.cost_of(request) > allocator.room() ? result : trim_all_and_allocate();
}

bool Reclaimer::charge_pinned(std::size_t bytes, int device, AllocatorLock& lock) {
  BudgetedAllocator& shared = pools_.shared().allocator(Space::Pinned, device);
  if (bytes > shared.room()) {
    flush_quarantine(lock);
    pools_.for_each_allocator([&](BudgetedAllocator& allocator) {
      if (&allocator == &shared || allocator.parent() == &shared) allocator.trim(lock);
    });
    shared.wait_for_upstream_calls(lock);
  }
  return shared.charge(bytes);
}

}  // namespace twinmem::detail
