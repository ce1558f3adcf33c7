#include "pool/stream_free_lists.hpp"

#include <exception>
#include <new>

namespace twinmem::detail {

StreamFreeLists::List* StreamFreeLists::find(StreamId stream) noexcept {
  if (recent_ != nullptr && recent_->stream == stream) [[likely]] {
    return recent_;
  }
  for (const auto& list : lists_) {
    if (list->stream == stream) return recent_ = list.get();
  }
  return nullptr;
}

StreamFreeLists::List* StreamFreeLists::find_or_add(StreamId stream) {
  if (List* const list = find(stream)) [[likely]] {
    return list;
  }
  return add(stream);
}

// twinmem is not told when a foreign stream is destroyed, so empty lists make room for new ones.
[[gnu::noinline]] StreamFreeLists::List* StreamFreeLists::add(StreamId stream) {
  constexpr std::size_t max_lists = 64;
  if (lists_.size() == max_lists) {
    recent_ = nullptr;
    std::erase_if(lists_, [](const auto& list) { return list->free.bytes == 0; });
    if (lists_.size() == max_lists) return nullptr;
  }
  return recent_ = lists_.emplace_back(std::make_unique<List>(stream)).get();
}

BudgetedAllocator::Result StreamFreeLists::allocate(const Request& request, const StreamRef& stream) {
  List* const list = reuse_in_stream_order_ && stream ? find_or_add(stream.id) : nullptr;
  Allocation memory = list == nullptr ? Allocation{} : heap_.allocate(request, list->free);
  const bool pending = memory.extent != nullptr;
  if (!pending) memory = heap_.allocate(request);
  if (memory && list != nullptr) list->net_released -= static_cast<std::int64_t>(request.bytes());
  return {{memory.extent, memory.address}, pending};
}

void StreamFreeLists::deallocate(const Allocation& memory, const StreamRef& stream) noexcept {
  const ReleaseNumber release = ++releases_;
  try {
    if (List* const list = stream ? find_or_add(stream.id) : nullptr) {
      list->latest.point.record_lazily(streams_, stream);
      list->latest.release = release;
      list->net_released +=
          static_cast<std::int64_t>(memory.bytes() - (memory.extent->unused_pages * page_bytes));
      return heap_.deallocate(memory, list->free, release);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the list of no stream is always safe
  }
  try {
    heap_.deallocate(memory, no_stream_.free, release);
  } catch (const std::bad_alloc&) {
    heap_.defer(memory, release);
  }
}

void StreamFreeLists::release_unused_slab_ends() {
  if (heap_.release_unused_slab_ends(no_stream_.free, releases_ + 1)) ++releases_;
}

void StreamFreeLists::note_passed(List& list, ReleaseNumber release) noexcept {
  if (release == 0) return;
  while (!list.earlier.empty() && list.earlier.front().release <= release) list.earlier.pop_front();
  heap_.make_ready(list.free, release);
}

void StreamFreeLists::remove(StreamId stream) noexcept {
  List* const list = find(stream);
  if (list == nullptr) return;
  note_passed(*list, releases_);
  recent_ = nullptr;
  std::erase_if(lists_, [list](const auto& other) { return other.get() == list; });
}

void StreamFreeLists::record_latest_checkpoint(List& list) {
  if (list.free.bytes == 0 || list.latest.release == 0 || !list.latest.point.try_ensure_event()) return;
  list.earlier.push_back(list.latest);
  list.latest = {};
}

void StreamFreeLists::record_events() {
  for (const auto& list : lists_) record_latest_checkpoint(*list);
}

void StreamFreeLists::collect(Wait wait, AllocatorLock& lock) {
  struct Progress {
    StreamId stream;
    bool wait;
    std::vector<Checkpoint> checkpoints;
    ReleaseNumber passed = 0;
  };
  std::vector<Progress> streams;
  for (const auto& list : lists_) {
    if (list->free.bytes == 0) continue;
    const bool waits = wait == Wait::ForAll || (wait == Wait::ForUnneeded && is_unneeded(*list));
    record_latest_checkpoint(*list);
    Progress& progress =
        streams.emplace_back(Progress{list->stream, waits, {list->earlier.begin(), list->earlier.end()}});
    // A stream that is being captured takes no event, but a wait for the device covers its earlier work.
    if (list->latest.release != 0)
      progress.checkpoints.push_back({SyncPoint::after_all_work(streams_), list->latest.release});
  }
  if (streams.empty()) return;

  {
    const Unlocked unlocked(lock);
    for (Progress& progress : streams) {
      if (progress.wait && !progress.checkpoints.empty()) progress.checkpoints.back().point.wait();
      for (auto& [point, release] : progress.checkpoints) {
        if (progress.wait || point.poll()) {
          progress.passed = release;
        } else if (!point.is_after_all_work()) {
          break;
        }
      }
    }
  }
  for (const Progress& progress : streams) {
    if (List* const list = find(progress.stream)) note_passed(*list, progress.passed);
  }
}

void StreamFreeLists::wait_for_device(AllocatorLock& lock) {
  const ReleaseNumber passed = releases_;
  {
    const Unlocked unlocked(lock);
    streams_.wait_all();
  }
  note_passed(no_stream_, passed);
  for (const auto& list : lists_) note_passed(*list, passed);
  heap_.make_deferred_ready(passed);
}

void StreamFreeLists::wait_for_all(AllocatorLock& lock) {
  if (no_stream_.free.bytes != 0 || heap_.any_deferred()) return wait_for_device(lock);
  try {
    collect(Wait::ForAll, lock);
  } catch (const std::bad_alloc&) {
    wait_for_device(lock);
  }
}

bool StreamFreeLists::is_unneeded(const List& list) const {
  return !reuse_in_stream_order_ || list.net_released > 0 || list.latest.point.is_blocked_by_capture();
}

std::size_t StreamFreeLists::unneeded_bytes() const {
  std::size_t bytes = 0;
  for (const auto& list : lists_) bytes += list->free.bytes != 0 && is_unneeded(*list) ? list->free.bytes : 0;
  return bytes;
}

std::size_t StreamFreeLists::bytes() const {
  std::size_t bytes = no_stream_.free.bytes;
  for (const auto& list : lists_) bytes += list->free.bytes;
  return bytes;
}

std::vector<const FreeSet*> StreamFreeLists::sets() const {
  std::vector<const FreeSet*> sets = {&no_stream_.free};
  for (const auto& list : lists_) sets.push_back(&list->free);
  return sets;
}

}  // namespace twinmem::detail
