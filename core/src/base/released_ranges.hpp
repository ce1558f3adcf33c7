#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>

#include "base/locks.hpp"
#include "base/range.hpp"

namespace twinmem::detail {

/// Records when each range of offsets or addresses was last released. The class is thread-safe.
class ReleasedRanges {
 public:
  /// Returns the number of releases so far.
  std::uint64_t count() const noexcept { return count_.load(std::memory_order_acquire); }
  void add(const Range& range) noexcept;
  /// Returns true if any byte of `range` has been released since `count()` was `earlier`.
  bool any_since(std::uint64_t earlier, const Range& range) const;
  /// Returns true if a release since then could not be stored for lack of memory, so that `any_since` misses
  /// it.
  bool is_incomplete_since(std::uint64_t earlier) const;

  /// Forgets the releases in `range`. If it throws, nothing has changed.
  void forget(const Range& range);
  void forget_all() noexcept;

 private:
  struct Release {
    std::size_t begin;
    std::uint64_t number;
  };

  void erase_locked(const Range& range);

  mutable Mutex<LockRank::Leaf> mutex_;
  std::atomic<std::uint64_t> count_ = 0;
  std::map<std::size_t, Release> by_end_;  // These ranges do not overlap.
  // This is the latest release that could not be stored for lack of memory.
  std::uint64_t unrecorded_ = 0;
};

}  // namespace twinmem::detail
