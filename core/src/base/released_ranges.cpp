#include "base/released_ranges.hpp"

#include <mutex>
#include <new>

namespace twinmem::detail {

void ReleasedRanges::erase_locked(const Range& range) {
  auto next = by_end_.upper_bound(range.begin);
  if (next != by_end_.end() && next->second.begin < range.begin) by_end_.emplace(range.begin, next->second);
  while (next != by_end_.end() && next->first <= range.end) next = by_end_.erase(next);
  if (next != by_end_.end()) next->second.begin = std::max(next->second.begin, range.end);
}

void ReleasedRanges::add(const Range& range) noexcept {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t number = ++count_;
  try {
    erase_locked(range);
    by_end_.emplace(range.end, Release{range.begin, number});
  } catch (const std::bad_alloc&) {
    unrecorded_ = number;
  }
}

bool ReleasedRanges::any_since(std::uint64_t earlier, const Range& range) const {
  const std::scoped_lock lock(mutex_);
  for (auto next = by_end_.upper_bound(range.begin); next != by_end_.end() && next->second.begin < range.end;
       ++next) {
    if (next->second.number > earlier) return true;
  }
  return false;
}

bool ReleasedRanges::is_incomplete_since(std::uint64_t earlier) const {
  const std::scoped_lock lock(mutex_);
  return unrecorded_ > earlier;
}

void ReleasedRanges::forget(const Range& range) {
  const std::scoped_lock lock(mutex_);
  erase_locked(range);
}

void ReleasedRanges::forget_all() noexcept {
  const std::scoped_lock lock(mutex_);
  by_end_.clear();
}

}  // namespace twinmem::detail
