#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "blocks/stream_cache.hpp"
#include "pool/pool_set.hpp"
#include "registry/registry.hpp"

namespace twinmem::detail {

/// Every stream's cache, and what passes between them, the registry and the pools. All of it needs the
/// allocator's lock.
class StreamCaches {
 public:
  /// `space` is where device blocks live.
  StreamCaches(Registry& registry, Space space, bool enabled)
      : registry_(registry), space_(space), enabled_(enabled) {}

  /// Puts a plain device block that has just been ended in its stream's cache. False if it must go to its
  /// pool instead.
  bool admit(Record& ended, StreamState& stream) noexcept;

  /// Call before a block is published. If it would raise the peak, this thread's credit is taken back first,
  /// so the peak is exact for a program with one thread.
  void before_adding(std::size_t bytes) noexcept {
    if (registry_.live_bytes() + bytes > registry_.peak_bytes() && !caches_.empty()) [[unlikely]] {
      take_back_own_credit();
    }
  }

  /// The streams from whose caches a live block may have come. Once twinmem's calls have used the block on
  /// several streams, these are the streams that this thread uses.
  std::vector<NativeStream> possible_streams_of(const Record& record) const;

  /// Gives every idle block to its pool. The registry's totals are then exact.
  void drain() noexcept;
  /// Call at a stream's end.
  void remove(const StreamState& stream) noexcept;
  /// From now on every release takes the allocator's lock, so blocks can be given marks.
  void disable() noexcept;

  // Around a fork, so that the child finds no cache half changed.
  void lock_all() noexcept;
  void unlock_all() noexcept;

 private:
  struct Owned {
    std::unique_ptr<StreamCache> cache;
    StreamState* stream;
    std::thread::id thread;  ///< that last had a block admitted
  };

  Owned& cache_of(StreamState& stream);
  void drain_locked(const Owned& owned) noexcept;
  void take_back_own_credit() noexcept;

  Registry& registry_;
  Space space_;
  bool enabled_;
  std::vector<Owned> caches_;
};

}  // namespace twinmem::detail
