#include "pool/reclaimer.hpp"

namespace twinmem::detail {

bool Reclaimer::flush_quarantine(Pool::Lock& lock) {
  if (!flush_quarantine_) return false;
  const Unlocked unlocked(lock);
  return flush_quarantine_();
}

bool Reclaimer::worth_evicting_for(std::size_t bytes, int device) {
  std::atomic<std::size_t>& capacity = capacities_.at(static_cast<std::size_t>(device));
  if (capacity == 0) capacity = backend_.devices().capacity(device);
  return evict_one_ && bytes <= capacity;
}

bool Reclaimer::make_room(int device, std::size_t bytes, const std::function<bool()>& attempt) {
  if (flush_quarantine_) flush_quarantine_();
  for (pools_.trim(); !attempt(); pools_.trim()) {
    if (!worth_evicting_for(bytes, device) || !evict_one_(device)) return false;
  }
  return true;
}

[[gnu::noinline]] Pool::Taken Reclaimer::take_under_pressure(Pool& pool, Request request, StreamRef stream,
                                                             int device, Pool::Lock& lock) {
  if (!pool.within_budget(request)) return {};
  const auto evicted = [&] {
    const Unlocked unlocked(lock);
    return worth_evicting_for(pool.cost_of(request), device) && evict_one_(device);
  };
  // Nobody else can relieve a named pool of its own budget.
  const auto others_can_help = [&] {
    return pool.parent() == nullptr || pool.cost_of(request) <= pool.own_room();
  };
  const auto trim_and_take = [&] {
    pools_.for_each_pool([&](Pool& other) { other.trim(lock); });
    return pool.take(request, stream, device, lock);
  };
  // The pool's own idle slabs stay, since it may be able to use them as they are. A device's pool for
  // messages shares no budget with the others, but does share the device.
  const auto take_from_same_budget = [&] {
    pools_.for_each_pool([&](Pool& other) {
      const bool on_same_device =
          pool.space() == Space::Device && other.space() == Space::Device && other.device() == pool.device();
      if (&other != &pool && (on_same_device || &other.root() == &pool.root())) other.trim(lock);
    });
    return pool.take(request, stream, device, lock);
  };
  Pool::Taken taken;
  // Other threads may take what comes back, and release it into the same hold.
  for (int round = 0; flush_quarantine_ && round < 1000 && !taken.piece; ++round) {
    const bool flushed = flush_quarantine(lock);
    taken = pool.take(request, stream, device, lock);
    if (!flushed) break;
  }
  if (!taken.piece && pools_.any_named() && others_can_help()) taken = take_from_same_budget();
  while (!taken.piece && pool.space() == Space::Device && others_can_help() && evicted()) {
    taken = take_from_same_budget();
  }
  // Pools of other memory can relieve only a real shortage, not one of budget.
  return taken.piece || pool.cost_of(request) > pool.room() ? taken : trim_and_take();
}

bool Reclaimer::charge_pinned(std::size_t bytes, int device, Pool::Lock& lock) {
  Pool& shared = pools_.shared().pool(Space::Pinned, device);
  if (bytes > shared.room()) {
    flush_quarantine(lock);
    pools_.for_each_pool([&](Pool& pool) {
      if (&pool == &shared || pool.parent() == &shared) pool.trim(lock);
    });
    shared.await_upstream_calls(lock);
  }
  return shared.charge(bytes);
}

}  // namespace twinmem::detail
