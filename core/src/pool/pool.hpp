#pragma once

#include <functional>

#include "pool/retention.hpp"
#include "pool/spare_room.hpp"
#include "pool/stream_free_lists.hpp"

namespace twinmem::detail {

/// A stream-ordered pool of one kind of memory. Its `Heap` cuts slabs into allocations, and its
/// `StreamFreeLists` say when released memory may be reused. The pool itself decides when to wait for
/// released memory, when to add a slab, and when to give slabs back.
class Pool final : public BudgetedAllocator {
 public:
  /// While one of these lives, a pool that has nothing ready for this thread adds a slab before it waits for
  /// a stream.
  class TWINMEM_EXPORT GrowBeforeWaiting {
   public:
    GrowBeforeWaiting() noexcept;
    GrowBeforeWaiting(const GrowBeforeWaiting&) = delete;
    GrowBeforeWaiting& operator=(const GrowBeforeWaiting&) = delete;
    ~GrowBeforeWaiting();

   private:
    bool before_;
  };

  /// `drain_caches` makes the streams' caches deallocate the blocks that they hold, and keeps the lock.
  Pool(
      Streams& streams, Upstream& upstream, const Options& options, PageMap& pages,
      std::function<void()> drain_caches = [] {});
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() override;

  Result allocate(const Request& request, const StreamRef& stream, int device, AllocatorLock& lock) override;
  Result allocate_ready(const Request& request, const StreamRef& stream) override;
  void deallocate(const Allocation& memory, const StreamRef& stream) noexcept override;
  void deallocate_idle(const Allocation& memory) noexcept override { heap_.deallocate(memory); }
  void trim(AllocatorLock& lock) override;
  std::size_t cost_of(const Request& request) const override { return request.extent_bytes(); }
  void add_usage(Usage& usage) const override;
  Pool* as_pool() override { return this; }

  /// Records an event behind each stream's releases. A stream takes no such event during its capture, so
  /// reusing its memory then would need a wait for the device.
  void before_capture();
  /// Makes released memory ready before a request with no stream, whose memory will be held for long. It
  /// waits if that may save a slab of 1 MiB or more.
  void collect_for(const Request& request, AllocatorLock& lock);
  /// Returns the size of the largest slab, up to `limit`, that is idle or has been given back since the last
  /// trim. Returns 0 if there is none.
  std::size_t largest_unused_slab(std::size_t limit) const {
    return std::max(heap_.largest_idle_bytes(limit), largest_freed_ <= limit ? largest_freed_ : 0);
  }

  Heap& heap() { return heap_; }
  StreamFreeLists& free_lists() { return free_lists_; }
  SpareRoom& spare_room() { return spare_room_; }

 private:
  Result allocate_slowly(Request request, StreamRef stream, int device, AllocatorLock& lock);
  Result reuse_memory_with_no_stream(const Request& request, const StreamRef& stream, int device,
                                     AllocatorLock& lock);
  Result allocate_when_full(const Request& request, const StreamRef& stream, int device, AllocatorLock& lock);
  void collect_all(AllocatorLock& lock);

  std::size_t free_bytes() const { return heap_.ready_bytes() + free_lists_.bytes(); }
  std::size_t used_bytes() const { return reserved_bytes() - std::min(reserved_bytes(), free_bytes()); }
  /// Returns a slab size that is as near to `wanted` as the request's slab class and the budget allow.
  std::size_t slab_bytes_for(const Request& request, std::size_t wanted) const;
  bool add_slab(std::size_t bytes, int device, AllocatorLock& lock);
  /// Frees the idle slabs that would exceed the retention limit once a slab of `slab_bytes` has been added.
  void shrink_before_adding(const Request& request, std::size_t slab_bytes, AllocatorLock& lock);
  void free_idle(std::span<const Slab> slabs, AllocatorLock& lock);
  void free_all_idle(AllocatorLock& lock);

  std::function<void()> drain_caches_;
  bool asynchronous_;  // Without this, all work is over when memory is released.
  std::size_t largest_freed_ = 0;
  Retention retention_;
  SpareRoom spare_room_;
  Heap heap_;
  StreamFreeLists free_lists_;
};

}  // namespace twinmem::detail
