// The end of a block.
#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "base/process.hpp"
#include "base/warnings.hpp"
#include "blocks/draft.hpp"
#include "blocks/first_launch.hpp"

namespace twinmem::detail {

void Blocks::release(const void* ptr, Stream stream) noexcept {
  if (ptr == nullptr || lost_in_fork()) return;
  if (Recording::SlowPaths::taken()) [[unlikely]] {
    return release_beside_graphs(ptr, stream);
  }
  release_at(ptr, stream);
}

[[gnu::noinline]] void Blocks::release_beside_graphs(const void* ptr, Stream stream) noexcept {
  const BlockView block = registry_.find(ptr);
  if (!block || block.offset_of(ptr) != 0 || marks_of(block).owned) return warn_bad_release(ptr);
  if (Recording* const recording = Recording::current()) {
    before_release_in_graph(*recording, block, stream);
    const Recording::Pause pause;
    return release_at(ptr, {});
  }
  if (!traits_.discrete) FirstLaunch::note_release(ptr, block.bytes);
  const bool kept = traits_.discrete && keep_for_users_capture(ptr, stream);
  release_at(ptr, kept ? Stream() : stream);
}

void Blocks::release_at(const void* ptr, Stream stream) noexcept {
  if (!try_release_at(ptr, stream)) warn_bad_release(ptr);
}

StreamRef Blocks::resolve_or_keep_for_capture(const void* ptr, Stream stream) noexcept {
  try {
    if (!streams_.capturing(stream)) [[likely]] {
      return streams_.identify(stream);
    }
  } catch (const std::exception&) {
    return {};  // the stream has failed, so the release follows all streams
  }
  keep_for_users_capture(ptr, stream);
  return {};
}

[[gnu::noinline, gnu::flatten]] bool Blocks::try_release_at(const void* ptr, Stream stream) noexcept {
  const StreamRef last_use = resolve_or_keep_for_capture(ptr, stream);
  const auto found = [&](const BlockView& block) {
    if (ptr != block.host && ptr != block.device) return false;
    if (stream.native() == nullptr && block.record->isolated) [[unlikely]] {
      keep_if_its_stream_is_captured(block);
    }
    return release_block(block, last_use, Ending::ByUser);
  };
  return registry_.index().visit(ptr, registry_.hint_for_release(ptr), found, [] { return false; });
}

void Blocks::release_own(const BlockView& block, const StreamRef& stream) noexcept {
  if (lost_in_fork()) return;
  if (Recording* const recording = Recording::current()) before_release_in_graph(*recording, block, {});
  if (!traits_.discrete && is_live(block)) FirstLaunch::note_release(GraphBlocks::key_of(block), block.bytes);
  const Recording::Pause pause;
  release_block(block, stream, Ending::ByOwner);
}

void Blocks::report_releases_to(ReleaseListener& listener) noexcept {
  const AllocatorLock lock = pools_.lock();
  for (const ReleaseListener* listed = release_listener_; listed != nullptr; listed = listed->next_listener) {
    if (listed == &listener) return;
  }
  listener.next_listener = release_listener_;
  release_listener_ = &listener;
}

bool Blocks::release_block(const BlockView& block, StreamRef stream, Ending ending) noexcept {
  const bool by_owner = ending != Ending::ByUser;
  if (ReleaseListener* listener = release_listener_.load(std::memory_order_acquire)) [[unlikely]] {
    if (is_live(block) && (by_owner || !marks_of(block).owned)) {
      for (; listener != nullptr; listener = listener->next_listener) listener->before_release(block);
    }
  }
  Record& record = *block.record;
  if (StreamCache* const cache =
          stream.owned != nullptr && record.isolated ? stream.owned->cache() : nullptr) {
    // Marks are read without the lock, since only the thread that releases an isolated block sets one.
    if (record.busy_on.load(std::memory_order_relaxed) == stream.id && !record.marks.apart &&
        cache->release(block))
      return true;
  }
  std::unique_lock record_lock(record.lock, std::defer_lock);
  if (!block.one_sided()) record_lock.lock();
  AllocatorLock lock = pools_.lock();
  const Marks marks = record.marks;
  if ((marks.owned && !by_owner) || !record.end(block.version)) return false;
  // A lazy mirror may have come or gone, and so may a loose tail.
  const BlockView now = {&record,
                         block.version,
                         block.placement,
                         block.host,
                         record.device.load(std::memory_order_relaxed),
                         record.bytes.load(std::memory_order_relaxed)};

  const StreamId busy_on = record.busy_on.load(std::memory_order_relaxed);
  if (std::min(busy_on, busy_on ^ stream.id) != 0) stream = {};  // it is neither idle nor on this stream
  const bool temporary = stream.owned != nullptr && block.placement.kind == AllocKind::Device &&
                         !marks.any() && !record.isolated && registry_.young(record);
  if (temporary && caches_.admit(record, *stream.owned)) return true;
  const std::unique_ptr<BlockState> state = std::move(record.state);
  registry_.withdraw(now);
  if (marks.any()) [[unlikely]] {
    const Remains remains = {now,
                             marks,
                             record.pools,
                             record.host_extent,
                             record.device_extent,
                             lead_of(record),
                             busy_on != no_stream,
                             ending == Ending::Idle};
    BlockObserver* const observer = record.observer.exchange(nullptr);
    registry_.index().erase_foreign(now.host, record);
    registry_.index().erase_foreign(now.device, record);
    if (record_lock) record_lock.unlock();
    lock.unlock();
    finish_marked(remains, observer, stream, ending);
    return true;
  }
  give_memory(*record.pools, now, record.host_extent, record.device_extent, stream, busy_on != no_stream);
  if (record_lock) record_lock.unlock();  // first, so that a fork never finds a spare record locked
  lock.unlock();
  return true;
}

void Blocks::give_memory(PoolSet& pools, const BlockView& block, Extent* host, Extent* device,
                         const StreamRef& stream, bool worked_on, bool idle) noexcept {
  const int id = block.placement.device_id;
  if (device != nullptr) {
    BudgetedAllocator& pool = pools.existing(device_space(block.placement), id);
    idle ? pool.deallocate_idle({device, block.device}) : pool.deallocate({device, block.device}, stream);
  }
  if (host == nullptr) return;
  BudgetedAllocator& pool = pools.existing(host_space(block.placement), id);
  // Kernels cannot reach it, so only the library's own copies and enqueued host work can still be using it.
  if (idle || (block.placement.kind == AllocKind::HostOnly && !stream && !worked_on &&
               streams_.pending_host_work() == 0)) {
    pool.deallocate_idle({host, block.host});
  } else {
    pool.deallocate({host, block.host}, stream);
  }
}

[[gnu::noinline]] void Blocks::finish_marked(Remains remains, BlockObserver* observer, StreamRef stream,
                                             Ending ending) noexcept {
  const std::unique_ptr<BlockObserver> owned(observer);
  const BlockView& block = remains.block;
  if (ending == Ending::Aside) {
    const AllocatorLock lock = pools_.lock();
    if (Loan* const loan = loans_.holding(Loan{block}.first(), 1)) loan->aside = remains;
    return;
  }
  if (remains.marks.advised) {
    or_warn("clearing a block's advice",
            [&] { backend_.memory().advise(block.host, block.bytes, Advice::None, 0); });
  }
  if (remains.marks.adopted) {
    if (remains.worked_on || !remains.marks.noticed) {
      or_warn("release of an adopted array", [&] { streams_.wait(stream); });
    }
    unpin(block.placement, block.host, block.bytes);
  }
  if (observer == nullptr || !observer->ended(remains, stream)) give_back(remains, stream);
}

void Blocks::give_back(const Remains& remains, const StreamRef& stream) noexcept {
  BlockView pieces = remains.block;
  if (remains.host_extent != nullptr) pieces.host -= remains.lead;
  if (remains.device_extent != nullptr) pieces.device -= remains.lead;
  AllocatorLock lock = pools_.lock();
  if (graph_blocks_.empty() || !give_to_graph(remains, pieces)) {
    give_memory(*remains.pools, pieces, remains.host_extent, remains.device_extent, stream, remains.worked_on,
                remains.idle);
  }
  pools_.after_release(*remains.pools, lock);
}

void Blocks::release_or_throw(const void* ptr, Stream stream) {
  if (lost_in_fork()) return;
  if (!Recording::SlowPaths::taken() && try_release_at(ptr, stream)) return;
  const BlockView block = registry_.find(ptr);
  if (!block || block.offset_of(ptr) != 0 || marks_of(block).owned)
    throw InvalidPointer(fmt::format("twinmem: {}", why_not_released(ptr)));
  release(ptr, stream);
}

std::string Blocks::why_not_released(const void* ptr) const {
  const BlockView block = registry_.find(ptr);
  std::string reason =
      why_unknown(ptr, "no live block is there; it was released already, or is not twinmem's");
  if (block && marks_of(block).owned) {
    reason =
        fmt::format("it is in {}; release it through its Group, or with cudaFree if it came from cudaMalloc",
                    describe(block));
  } else if (block && block.offset_of(ptr) != 0) {
    reason =
        fmt::format("it is {} into {}; pass the first byte", readable(block.offset_of(ptr)), describe(block));
  }
  return fmt::format("release of {}: {}", ptr, reason);
}

[[gnu::cold, gnu::noinline]] void Blocks::warn_bad_release(const void* ptr) const noexcept {
  or_warn("release", [&] { warn(why_not_released(ptr)); });
}

}  // namespace twinmem::detail
