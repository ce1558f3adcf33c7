#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <vector>

#include "base/locks.hpp"
#include "pool/heap.hpp"
#include "pool/retention.hpp"
#include "pool/upstream.hpp"
#include "streams/streams.hpp"

namespace twinmem::detail {

inline constexpr std::size_t no_budget = std::numeric_limits<std::size_t>::max();

/// A stream-ordered pool of one kind of memory.
///
/// Released memory waits in its stream's lane. That stream may take device memory back at once; anyone else
/// gets it only after the host has seen the stream pass it. Memory released with no stream is parked until
/// the host has waited for the device.
///
/// Every call needs the owner's lock. Those that are given it let it go to wait or to take or return memory.
class Pool {
 public:
  using Lock = std::unique_lock<SpinLock<LockRank::Allocator>>;

  struct Taken {
    Piece piece;
    bool pending = false;  ///< earlier work on the requesting stream may still be using it

    explicit operator bool() const { return static_cast<bool>(piece); }
  };

  struct Terms {
    Space space;
    int device;
    std::size_t budget = no_budget;
    bool pooled = true;
    Pool* parent = nullptr;  ///< whose budget its memory counts against too
    /// Makes the streams' caches give back the blocks that they hold. It keeps the lock.
    std::function<void()> drain_caches = [] {};
  };

  Pool(Streams& streams, PageMap& pages, Upstream& upstream, const Terms& terms);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  /// The piece is empty if there is no room, even after waiting and trimming. Host memory that needs a device
  /// context to exist uses that of `device`.
  Taken take(const Request& request, const StreamRef& stream, int device, Lock& lock) {
    if (const Taken taken = take_ready(request, stream); taken.piece) [[likely]] {
      return taken;
    }
    return take_slowly(request, stream, device, lock);
  }

  /// While this is set, `take` on this thread asks the driver for memory before it waits for a stream.
  static bool& grows_before_waiting() noexcept;

  /// Only memory that needs no wait and no driver call.
  Taken take_ready(const Request& request, const StreamRef& stream);

  /// The last use is ordered on `stream`; with none, it may be on any.
  void give(const Piece& piece, const StreamRef& stream) noexcept;
  /// Nothing is using it.
  void give_idle(const Piece& piece) noexcept {
    if (pooled_) return heap_.give(piece);
    push_front(given_unpooled_, *piece.extent);
  }
  /// With pooling off: waits for the device, and frees what has been given back.
  void return_unpooled(Lock& lock);

  /// For callers that can never name a stream: holds more spare memory, and from the start.
  void favour_parking() noexcept { favours_parking_ = true; }

  /// Call before an owned stream is destroyed, once it has been waited for.
  void retire(StreamId stream) noexcept;
  void trim(Lock& lock);
  /// Records an event behind each lane's releases. Call before a capture begins, since a captured stream
  /// takes none, and its lane could not be reused meanwhile.
  void mark_lanes();
  /// For a capture that has begun without `mark_lanes`. The captured streams' memory can then be reused after
  /// a wait for the device.
  void park_captured_lanes();
  /// Makes released memory clean, for a request with no stream whose memory will be held for long. It waits
  /// where that may save a slab of 1 MiB or more.
  void collect_for(const Request& request, Lock& lock);
  /// Gives back idle slabs, without waiting, until little is left for someone else to miss.
  void keep_little_spare(Lock& lock);
  /// Waits until no other thread is taking or returning memory under this pool's budget.
  void await_upstream_calls(Lock& lock);

  /// Counts memory from elsewhere against the budget. False if that has no room.
  bool charge(std::size_t bytes) noexcept;
  void refund(std::size_t bytes) noexcept { charged_ -= bytes; }

  Space space() const { return space_; }
  int device() const { return device_; }
  const Pool* parent() const { return parent_; }
  /// The pool of the process whose budget covers this one.
  const Pool& root() const { return parent_ != nullptr ? *parent_ : *this; }
  void set_budget(std::size_t budget) noexcept { budget_ = budget; }
  std::size_t budget() const { return budget_; }
  std::size_t own_room() const { return budget_ - std::min(budget_, reserved_ + charged_); }
  std::size_t room() const {
    return parent_ == nullptr ? own_room() : std::min(own_room(), parent_->own_room());
  }
  /// The least that the pool must hold to serve a request.
  std::size_t cost_of(const Request& request) const {
    return pooled_ ? request.extent_bytes() : request.exact_bytes;
  }
  bool within_budget(const Request& request) const {
    return cost_of(request) <= budget_ && (parent_ == nullptr || parent_->within_budget(request));
  }
  void add_usage(Usage& usage) const;
  std::size_t reserved_bytes() const { return reserved_; }
  std::size_t upstream_allocations() const { return upstream_allocations_; }
  const Heap& heap() const { return heap_; }
  Heap& heap() { return heap_; }
  /// The largest slab, up to `limit`, that is idle or has made way for others since the last trim; or zero.
  std::size_t largest_unused_slab(std::size_t limit) const {
    return std::max(heap_.largest_idle_bytes(limit), largest_returned_ <= limit ? largest_returned_ : 0);
  }
  bool pooled() const { return pooled_; }

 private:
  struct Checkpoint {
    SyncPoint point;
    Ticket ticket;
  };

  struct Lane {
    explicit Lane(StreamId stream) : id(stream) {}

    StreamId id;
    SyncPoint latest;
    Ticket issued = 0;
    Ticket passed = 0;
    std::int64_t surplus = 0;  ///< bytes released less bytes taken
    std::deque<Checkpoint> checkpoints;
    FreeSet free;
  };

  struct Unpooled;

  class Counted {
   public:
    explicit Counted(int& count) : count_(++count) {}
    Counted(const Counted&) = delete;
    Counted& operator=(const Counted&) = delete;
    ~Counted() { --count_; }

   private:
    int& count_;
  };

  enum class Patience : std::uint8_t { Poll, WaitForSurplus, WaitForAll };

  /// Waiting stalls the caller, and growing holds memory. A time loop should settle on a fixed footprint, so
  /// the host waits once that would give room for two such requests.
  static std::size_t worth_a_wait(const Request& request) {
    return std::max(request.extent_bytes(), std::min(2 * request.extent_bytes(), 64 * mib));
  }

  Taken take_slowly(Request request, StreamRef stream, int device, Lock& lock);
  Taken take_scarce(const Request& request, const StreamRef& stream, int device, Lock& lock);
  /// Pools that share a budget share the count.
  int& upstream_calls() { return parent_ != nullptr ? parent_->upstream_calls_ : upstream_calls_; }

  /// Waits until all released memory is clean.
  void collect_all(Lock& lock);
  Piece revealed(const Piece& piece, const Request& request) const noexcept;
  Piece take_unpooled(const Request& request, int device, Lock& lock);

  // lanes.cpp
  Lane* find_lane(StreamId stream) noexcept;
  Lane* lane_of(StreamId stream);
  Lane* add_lane(StreamId stream);
  void give_ordered(const Piece& piece, const StreamRef& stream, Lane& lane);
  bool has_surplus(const Lane& lane) const { return !reuses_in_order_ || lane.surplus > 0; }
  std::size_t surplus_in_lanes() const;
  bool cover(Lane& lane);
  void note_passed(Lane& lane, Ticket passed) noexcept;
  void park_lanes() noexcept;
  void collect_lanes(Patience patience, Lock& lock);

  // parking.cpp
  std::size_t parked_bytes() const { return parked_.bytes; }
  void park(const Piece& piece) noexcept;
  void park_all(FreeSet& set) noexcept;
  void clear_parked(Lock& lock);
  bool add_spare(const Request& request, int device, Lock& lock);
  Taken take_parked(const Request& request, const StreamRef& stream, int device, Lock& lock);

  // growth.cpp
  /// As near to `wanted` as the request's band and the budget allow.
  std::size_t slab_bytes_for(const Request& request, std::size_t wanted) const;
  std::size_t waiting_bytes() const;
  std::size_t free_bytes() const { return heap_.clean_bytes() + waiting_bytes(); }
  std::size_t used_bytes() const { return reserved_ - std::min(reserved_, free_bytes()); }
  void shed(const Request& request, std::size_t slab_bytes, Lock& lock);
  Slab fetch(std::size_t bytes, std::size_t alignment, int device, Lock& lock);
  void unreserve(std::size_t bytes) noexcept;
  bool grow(std::size_t bytes, int device, Lock& lock);
  void give_upstream(std::span<const Slab> slabs, Lock& lock);
  void give_all_idle_upstream(Lock& lock);

  Streams& streams_;
  Backend& backend_;
  Upstream& upstream_;
  Pool* parent_;
  std::function<void()> drain_caches_;
  Space space_;
  int device_;
  std::size_t budget_;
  bool pooled_;
  bool keeps_lanes_;
  bool reuses_in_order_;
  bool favours_parking_ = false;
  std::size_t reserved_ = 0;
  std::size_t charged_ = 0;
  std::size_t upstream_allocations_ = 0;
  std::size_t largest_returned_ = 0;
  int upstream_calls_ = 0;  // under way, with the lock let go
  Ticket tickets_ = 0;      // shared, so that none outlives its meaning when a lane is remade
  Extent* given_unpooled_ = nullptr;
  std::size_t unpooled_pieces_ = 0;
  Lane* recent_ = nullptr;
  std::vector<std::unique_ptr<Lane>> lanes_;
  Retention retention_;
  Heap heap_;

  std::size_t parked_releases_ = 0;
  std::size_t spare_bytes_ = 0;
  FreeSet parked_;
};

}  // namespace twinmem::detail
