#include "blocks/stream_caches.hpp"

#include <algorithm>
#include <new>

namespace twinmem::detail {

StreamCaches::Owned& StreamCaches::cache_of(StreamState& stream) {
  const auto found = std::ranges::find(caches_, &stream, &Owned::stream);
  if (found != caches_.end()) return *found;
  Owned& owned = caches_.emplace_back(Owned{std::make_unique<StreamCache>(), &stream, {}});
  stream.set_cache(owned.cache.get());
  return owned;
}

[[gnu::noinline]] bool StreamCaches::admit(Record& ended, StreamState& stream) noexcept {
  if (!enabled_) return false;
  try {
    Owned& owned = cache_of(stream);
    Record& record = registry_.isolate(ended);
    Allocation{record.device_extent, record.device.load()}.bind(record, registry_.index().pages());
    owned.thread = std::this_thread::get_id();
    const std::scoped_lock lock(owned.cache->lock());
    if (owned.cache->full()) drain_locked(owned);  // those that are still in demand come back
    owned.cache->add(record);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

std::vector<NativeStream> StreamCaches::possible_streams_of(const Record& record) const {
  const StreamId busy_on = record.busy_on.load();
  std::vector<NativeStream> streams;
  for (const Owned& owned : caches_) {
    if (busy_on == any_stream ? owned.thread == std::this_thread::get_id()
                              : busy_on == owned.stream->ref().id)
      streams.push_back(owned.stream->ref().native);
  }
  return streams;
}

void StreamCaches::drain_locked(const Owned& owned) noexcept {
  registry_.take_back_credit(owned.cache->give_up_credit());
  owned.cache->drain([&](Record& record) {
    BudgetedAllocator& pool =
        record.pools->existing(space_, Placement::unpacked(record.placement.load()).device_id);
    pool.deallocate({record.device_extent, record.device.load()}, owned.stream->ref());
    registry_.give_up(record);
  });
}

void StreamCaches::drain() noexcept {
  for (const Owned& owned : caches_) {
    const std::scoped_lock lock(owned.cache->lock());
    drain_locked(owned);
  }
}

[[gnu::noinline]] void StreamCaches::take_back_own_credit() noexcept {
  for (const Owned& owned : caches_) {
    if (owned.thread != std::this_thread::get_id()) continue;
    const std::scoped_lock lock(owned.cache->lock());
    registry_.take_back_credit(owned.cache->give_up_credit());
  }
}

void StreamCaches::remove(const StreamState& stream) noexcept {
  const auto found = std::ranges::find(caches_, &stream, &Owned::stream);
  if (found == caches_.end()) return;
  {
    const std::scoped_lock lock(found->cache->lock());
    drain_locked(*found);
  }
  found->stream->set_cache(nullptr);
  caches_.erase(found);
}

void StreamCaches::disable() noexcept {
  enabled_ = false;
  for (const Owned& owned : caches_) {
    const std::scoped_lock lock(owned.cache->lock());
    owned.cache->close();
    drain_locked(owned);
  }
}

// Only a thread with the allocator's lock takes more than one, so the order among them does not matter.
void StreamCaches::lock_all() noexcept {
  for (const Owned& owned : caches_) {
    while (!owned.cache->lock().try_lock()) std::this_thread::yield();
  }
}

void StreamCaches::unlock_all() noexcept {
  for (const Owned& owned : caches_) owned.cache->lock().unlock();
}

}  // namespace twinmem::detail
