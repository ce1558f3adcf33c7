#pragma once

#include <algorithm>
#include <chrono>

namespace twinmem::detail {

/// Limits a check that a program may cause for each element of an array. The check may take 0.25 s at once,
/// and a twentieth of the time in the long run, since a loop may use many blocks.
class TimeShare {
 public:
  using Clock = std::chrono::steady_clock;

  bool is_used_up() const { return paid_until_ > Clock::now(); }
  void spend(Clock::duration time) {
    paid_until_ = std::max(paid_until_, Clock::now() - std::chrono::seconds(5)) + (20 * time);
  }

 private:
  Clock::time_point paid_until_;
};

}  // namespace twinmem::detail
