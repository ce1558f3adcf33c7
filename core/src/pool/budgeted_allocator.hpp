#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <mutex>
#include <span>

#include "base/locks.hpp"
#include "pool/heap.hpp"
#include "pool/upstream.hpp"
#include "streams/streams.hpp"

namespace twinmem::detail {

class Pool;

/// Holds the allocator's lock, which guards all pools and the registry.
using AllocatorLock = std::unique_lock<SpinLock<LockRank::Allocator>>;

inline constexpr std::size_t no_budget = std::numeric_limits<std::size_t>::max();

/// Allocates one kind of memory from an `Upstream`, and keeps what it holds within a budget. A `Pool` reuses
/// released memory, and a `PassThroughAllocator` does not.
///
/// Every call needs the allocator's lock. A call that is given the lock may release it for a while, in order
/// to wait for the device or to call the upstream.
class BudgetedAllocator : public Interface {
 public:
  struct Options {
    Space space;
    int device;
    std::size_t budget = no_budget;
    BudgetedAllocator* parent = nullptr;  ///< The memory counts against this allocator's budget too.
  };

  struct Result {
    Allocation memory;     ///< It is empty if the request has failed.
    bool pending = false;  ///< Earlier work on the requesting stream may still be using the memory.

    explicit operator bool() const { return static_cast<bool>(memory); }
  };

  /// Returns memory that is ready for `stream` or, with no stream, for all streams. It fails only if there is
  /// no room even after waiting and trimming. Pinned memory is allocated in the context of `device`.
  virtual Result allocate(const Request& request, const StreamRef& stream, int device,
                          AllocatorLock& lock) = 0;
  /// Does what `allocate` does, but fails rather than wait or call the upstream.
  virtual Result allocate_ready(const Request& /*request*/, const StreamRef& /*stream*/) { return {}; }
  /// Takes back memory whose last use is ordered on `stream`. With no stream, it may be on any.
  virtual void deallocate(const Allocation& memory, const StreamRef& stream) noexcept = 0;
  /// Takes back memory that nothing is using.
  virtual void deallocate_idle(const Allocation& memory) noexcept = 0;
  /// Does whatever part of the deallocations so far needs the lock to be released.
  virtual void finish_deallocations(AllocatorLock& /*lock*/) {}
  /// Waits for released memory, and gives the upstream all that is unused.
  virtual void trim(AllocatorLock& lock) = 0;

  /// Returns the least number of bytes that the allocator must hold to serve the request.
  virtual std::size_t cost_of(const Request& request) const = 0;
  virtual void add_usage(Usage& usage) const = 0;
  /// Returns null unless this allocator is a pool.
  virtual Pool* as_pool() { return nullptr; }

  /// Counts memory from elsewhere against the budget. Returns false if the budget has no room.
  bool charge(std::size_t bytes) noexcept;
  void refund(std::size_t bytes) noexcept { charged_ -= bytes; }
  /// Waits until no other thread is calling the upstream under this allocator's budget.
  void wait_for_upstream_calls(AllocatorLock& lock);

  Space space() const { return space_; }
  int device() const { return device_; }
  const BudgetedAllocator* parent() const { return parent_; }
  /// Returns the allocator of the shared pools whose budget covers this one.
  const BudgetedAllocator& root() const { return parent_ != nullptr ? *parent_ : *this; }

  void set_budget(std::size_t budget) noexcept { budget_ = budget; }
  std::size_t budget() const { return budget_; }
  /// Returns the smaller of its own budget and its parent's.
  std::size_t lowest_budget() const { return std::min(budget_, root().budget_); }
  /// Returns the bytes that named pools and pinned adopted arrays take from the budget.
  std::size_t charged_bytes() const { return charged_; }
  /// Returns the unused bytes of this allocator's own budget.
  std::size_t own_room() const { return budget_ - std::min(budget_, reserved_ + charged_); }
  /// Returns the bytes that both its own budget and its parent's still allow.
  std::size_t room() const {
    return parent_ == nullptr ? own_room() : std::min(own_room(), parent_->own_room());
  }
  /// Returns false if the request would exceed a budget even if nothing else were allocated.
  bool fits_budget(const Request& request) const { return cost_of(request) <= lowest_budget(); }

  std::size_t reserved_bytes() const { return reserved_; }
  std::size_t upstream_allocations() const { return upstream_allocations_; }

 protected:
  BudgetedAllocator(Streams& streams, Upstream& upstream, const Options& options)
      : streams_(streams),
        upstream_(upstream),
        parent_(options.parent),
        space_(options.space),
        device_(options.device),
        budget_(options.budget) {}

  Streams& streams() const { return streams_; }
  Upstream& upstream() const { return upstream_; }

  /// Returns a slab whose memory is null if the budget or the upstream has no room.
  Slab allocate_slab(std::size_t bytes, std::size_t alignment, int device, AllocatorLock& lock);
  /// Gives slabs that nothing is using back to the upstream.
  void free_slabs(std::span<const Slab> slabs, AllocatorLock& lock) noexcept;
  /// Returns the number of threads that have released the lock to allocate or free under this budget.
  int& upstream_calls() { return parent_ != nullptr ? parent_->upstream_calls_ : upstream_calls_; }

 private:
  void unreserve(std::size_t bytes) noexcept;

  Streams& streams_;
  Upstream& upstream_;
  BudgetedAllocator* parent_;
  Space space_;
  int device_;
  std::size_t budget_;
  std::size_t reserved_ = 0;
  std::size_t charged_ = 0;
  std::size_t upstream_allocations_ = 0;
  int upstream_calls_ = 0;
};

}  // namespace twinmem::detail
