#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <utility>
#include <vector>

#include <twinmem/types.hpp>

namespace twinmem::detail {

/// Limits the single steps of one block, each of which takes about 10 us.
///
/// A loop that reads only constant members of an array of structures would use up any budget before a later
/// loop reads the stale members. Most of the budget is therefore kept for the first two pages that need
/// steps.
class StepBudget {
 public:
  /// Returns true, and counts the step, if the page that starts at `offset` may have one.
  bool take(Side side, std::size_t offset) {
    const std::pair page(side, offset);
    if (kept_pages_.size() < most_kept_pages && std::ranges::count(kept_pages_, page) == 0)
      kept_pages_.push_back(page);
    if (steps_ <= (std::ranges::count(kept_pages_, page) != 0 ? 0 : reserve)) return false;
    --steps_;
    return true;
  }

  /// Call this when the pages are protected again. It adds steps for a tenth of the time since the last call.
  void renew() {
    const auto now = std::chrono::steady_clock::now();
    const auto earned = (now - std::exchange(renewed_, now)) / std::chrono::microseconds(100);
    steps_ = std::min<long>(most_steps, steps_ + 8 + earned);
    kept_pages_.clear();
  }

 private:
  static constexpr long most_steps = 8192;
  static constexpr long reserve = 6144;
  static constexpr std::size_t most_kept_pages = 2;

  long steps_ = most_steps;
  std::chrono::steady_clock::time_point renewed_ = std::chrono::steady_clock::now();
  std::vector<std::pair<Side, std::size_t>> kept_pages_;
};

}  // namespace twinmem::detail
