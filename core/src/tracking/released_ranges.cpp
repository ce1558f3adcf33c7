#include "tracking/released_ranges.hpp"

#include <mutex>
#include <new>

namespace twinmem::detail {

void ReleasedRanges::add(const Range& range) noexcept {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t number = ++count_;
  try {
    auto next = by_end_.upper_bound(range.begin);
    if (next != by_end_.end() && next->second.begin < range.begin) by_end_.emplace(range.begin, next->second);
    while (next != by_end_.end() && next->first <= range.end) next = by_end_.erase(next);
    if (next != by_end_.end()) next->second.begin = std::max(next->second.begin, range.end);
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
  return unrecorded_ > earlier;
}

}  // namespace twinmem::detail
