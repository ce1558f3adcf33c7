#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "pool/budgeted_allocator.hpp"

namespace twinmem::detail {

/// Keeps a heap's released memory until the work that used it is over, in one free list for each stream.
///
/// A stream may reuse the device memory in its own list at once. Other streams get memory only after the host
/// has seen the stream pass its release, when the memory goes to the heap's ready set. Memory that is
/// released with no stream has one more list, which only a wait for the device can empty.
///
/// Every call needs the allocator's lock. A call that is given the lock releases it to wait or to query
/// events.
class StreamFreeLists {
 public:
  /// With `reuse_in_stream_order` false, a stream's list does not serve that stream, since the host may touch
  /// the memory at once.
  StreamFreeLists(Streams& streams, Heap& heap, bool reuse_in_stream_order)
      : streams_(streams), heap_(heap), reuse_in_stream_order_(reuse_in_stream_order) {}

  /// Allocates from the stream's list, or else from the heap's ready set.
  BudgetedAllocator::Result allocate(const Request& request, const StreamRef& stream);
  void deallocate(const Allocation& memory, const StreamRef& stream) noexcept;
  /// Releases the unused ends of slabs that single blocks have to themselves, as if with no stream.
  void release_unused_slab_ends();

  /// Moves whatever the streams have passed to the ready set, without waiting.
  void poll(AllocatorLock& lock) { collect(Wait::Never, lock); }
  /// Does what `poll` does, but waits for the streams that `unneeded_bytes` counts.
  void wait_for_unneeded(AllocatorLock& lock) { collect(Wait::ForUnneeded, lock); }
  /// Waits until all lists are empty. It needs no host memory.
  void wait_for_all(AllocatorLock& lock);
  /// Records an event behind each stream's latest release.
  void record_events();
  /// Moves the memory of a stream whose work is over to the ready set, and removes its list.
  void remove(StreamId stream) noexcept;

  std::size_t bytes() const;
  /// Returns the bytes in the lists of streams that are not going to reuse them.
  std::size_t unneeded_bytes() const;
  /// Returns the memory that was released with no stream.
  const FreeSet& with_no_stream() const { return no_stream_.free; }
  std::vector<const FreeSet*> sets() const;
  /// Returns a number that grows with every release.
  ReleaseNumber releases() const { return releases_; }

 private:
  /// Once a stream has passed the point, its releases up to that number are safe for everyone.
  struct Checkpoint {
    SyncPoint point;
    ReleaseNumber release = 0;
  };

  struct List {
    explicit List(StreamId id) : stream(id) {}

    StreamId stream;
    /// The latest checkpoint moves with each release. Once it is queried, it joins the earlier ones and stays
    /// where it is, so that a busy stream does pass it.
    Checkpoint latest;
    std::deque<Checkpoint> earlier;
    /// This is the bytes that the stream has released, less those it has allocated.
    std::int64_t net_released = 0;
    FreeSet free;
  };

  enum class Wait : std::uint8_t { Never, ForUnneeded, ForAll };

  List* find(StreamId stream) noexcept;
  /// Returns null if too many streams have memory in their lists.
  List* find_or_add(StreamId stream);
  List* add(StreamId stream);
  bool is_unneeded(const List& list) const;
  /// Gives the latest checkpoint an event, and moves it to the earlier ones. It stays if a capture forbids
  /// that.
  static void record_latest_checkpoint(List& list);
  void note_passed(List& list, ReleaseNumber release) noexcept;
  void collect(Wait wait, AllocatorLock& lock);
  void wait_for_device(AllocatorLock& lock);

  Streams& streams_;
  Heap& heap_;
  bool reuse_in_stream_order_;
  ReleaseNumber releases_ = 0;  // All lists share it, so that a number stays valid if a list is made again.
  List* recent_ = nullptr;
  std::vector<std::unique_ptr<List>> lists_;
  List no_stream_{any_stream};
};

}  // namespace twinmem::detail
