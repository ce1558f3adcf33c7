#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "base/address_sanitizer.hpp"
#include "blocks/stream_cache.hpp"
#include "pool/pool_set.hpp"
#include "registry/registry.hpp"

namespace twinmem::detail {

/// Owns every stream's cache, and moves blocks between the caches, the registry and the pools. Every call
/// needs the allocator's lock.
class StreamCaches {
 public:
  /// The caches are off if AddressSanitizer must be told of each release, as it must for host memory.
  StreamCaches(Registry& registry, const BackendTraits& traits)
      : registry_(registry),
        space_(traits.discrete ? Space::Device : Space::Pageable),
        enabled_(traits.discrete || !address_sanitizer_present()) {}

  /// Puts a plain device block that has just been ended in its stream's cache. Returns false if the block
  /// must go to its pool instead.
  bool admit(Record& ended, StreamState& stream) noexcept;

  /// Calls `Record::end` on a cacheable record, in a way that excludes a release of the same block into a
  /// cache.
  bool end(const BlockView& block) noexcept;

  /// Must be called before a block is published. If the block would raise the peak, this thread's credit is
  /// taken back first, so the peak is exact for a program with one thread.
  void before_adding(std::size_t bytes) noexcept {
    if (registry_.live_bytes() + bytes > registry_.peak_bytes() && !caches_.empty()) [[unlikely]] {
      take_back_own_credit();
    }
  }

  /// Returns the streams from whose caches a live block may have come. Once twinmem's calls have used the
  /// block on several streams, these are the streams that this thread uses.
  std::vector<NativeStream> possible_streams_of(const Record& record) const;

  /// Gives every cached block to its pool. The registry's totals are then exact.
  void drain() noexcept;
  /// Drains and destroys the cache of a stream that is ending.
  void remove(const StreamState& stream) noexcept;
  /// Makes every later release take the allocator's lock, so that any block can be given flags.
  void disable() noexcept;

  // These two keep all caches still, as a fork needs, or a change to the flags of another thread's block.
  void lock_all() noexcept;
  void unlock_all() noexcept;

 private:
  struct Entry {
    std::unique_ptr<StreamCache> cache;
    StreamState* stream;
    std::thread::id thread;  ///< This thread was the last to have a block admitted.
  };

  Entry& cache_of(StreamState& stream);
  void drain_locked(const Entry& entry) noexcept;
  void take_back_own_credit() noexcept;

  Registry& registry_;
  Space space_;
  bool enabled_;
  std::vector<Entry> caches_;
};

}  // namespace twinmem::detail
