#include "blocks/stream_caches.hpp"

#include <algorithm>
#include <new>

namespace twinmem::detail {

StreamCaches::Entry& StreamCaches::cache_of(StreamState& stream) {
  const auto found = std::ranges::find(caches_, &stream, &Entry::stream);
  if (found != caches_.end()) return *found;
  Entry& entry = caches_.emplace_back(Entry{std::make_unique<StreamCache>(), &stream, {}});
  stream.set_cache(entry.cache.get());
  return entry;
}

[[gnu::noinline]] bool StreamCaches::admit(Record& ended, StreamState& stream) noexcept {
  if (!enabled_) return false;
  try {
    Entry& entry = cache_of(stream);
    Record& record = registry_.make_cacheable(ended);
    Allocation{record.device_extent, record.device.load()}.bind(record, registry_.index().pages());
    entry.thread = std::this_thread::get_id();
    const std::scoped_lock lock(entry.cache->lock());
    if (entry.cache->full()) drain_locked(entry);  // The blocks that are still in demand will come back.
    entry.cache->add(record);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

[[gnu::noinline]] bool StreamCaches::end(const BlockView& block) noexcept {
  const StreamId busy_on = block.record->busy_on.load();
  const auto found =
      std::ranges::find(caches_, busy_on, [](const Entry& entry) { return entry.stream->ref().id; });
  std::unique_lock<StreamCache::Lock> lock;
  if (found != caches_.end()) lock = std::unique_lock(found->cache->lock());
  return block.record->end(block.version);
}

std::vector<NativeStream> StreamCaches::possible_streams_of(const Record& record) const {
  const StreamId busy_on = record.busy_on.load();
  std::vector<NativeStream> streams;
  for (const Entry& entry : caches_) {
    if (busy_on == any_stream ? entry.thread == std::this_thread::get_id()
                              : busy_on == entry.stream->ref().id)
      streams.push_back(entry.stream->ref().native);
  }
  return streams;
}

void StreamCaches::drain_locked(const Entry& entry) noexcept {
  registry_.take_back_credit(entry.cache->give_up_credit());
  entry.cache->drain([&](Record& record) {
    BudgetedAllocator& pool =
        record.pools->existing(space_, Placement::unpacked(record.placement.load()).device_id);
    pool.deallocate({record.device_extent, record.device.load()}, entry.stream->ref());
    registry_.recycle(record);
  });
}

void StreamCaches::drain() noexcept {
  for (const Entry& entry : caches_) {
    const std::scoped_lock lock(entry.cache->lock());
    drain_locked(entry);
  }
}

[[gnu::noinline]] void StreamCaches::take_back_own_credit() noexcept {
  for (const Entry& entry : caches_) {
    if (entry.thread != std::this_thread::get_id()) continue;
    const std::scoped_lock lock(entry.cache->lock());
    registry_.take_back_credit(entry.cache->give_up_credit());
  }
}

void StreamCaches::remove(const StreamState& stream) noexcept {
  const auto found = std::ranges::find(caches_, &stream, &Entry::stream);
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
  for (const Entry& entry : caches_) {
    const std::scoped_lock lock(entry.cache->lock());
    entry.cache->close();
    drain_locked(entry);
  }
}

// Only a thread with the allocator's lock takes more than one, so the order among them does not matter.
void StreamCaches::lock_all() noexcept {
  for (const Entry& entry : caches_) {
    while (!entry.cache->lock().try_lock()) std::this_thread::yield();
  }
}

void StreamCaches::unlock_all() noexcept {
  for (const Entry& entry : caches_) entry.cache->lock().unlock();
}

}  // namespace twinmem::detail
