#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>

#include "base/locks.hpp"
#include "base/range.hpp"

namespace twinmem::detail {

/// When each range of a `Group`'s block was last released. Thread-safe.
class ReleasedRanges {
 public:
  /// How many releases there have been.
  std::uint64_t count() const noexcept { return count_.load(std::memory_order_acquire); }
  void add(const Range& range) noexcept;
  /// Whether any byte of `range` has been released since `count()` was `earlier`.
  bool any_since(std::uint64_t earlier, const Range& range) const;

 private:
  struct Release {
    std::size_t begin;
    std::uint64_t number;
  };

  mutable Mutex<LockRank::Leaf> mutex_;
  std::atomic<std::uint64_t> count_ = 0;
  std::map<std::size_t, Release> by_end_;  // they do not overlap
  std::uint64_t unrecorded_ = 0;  // the latest release not stored for lack of memory; it covers every byte
};

}  // namespace twinmem::detail
