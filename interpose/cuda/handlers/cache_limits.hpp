#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <set>

#include "cuda/handlers/allocation_table.hpp"

namespace twinmem::interpose::cuda {

/// Decides which allocations are worth caching, and how much memory the cache may hold. The class is
/// thread-safe.
class CacheLimits {
 public:
  /// The cache holds at most this many allocations of each side.
  static constexpr std::size_t max_count = 64;

  /// Records that the program has freed such an allocation.
  void note_free(const Request& request);
  /// Returns true if the program has freed an allocation of this size and these flags. All sizes up to 1 MiB
  /// that are not pitched count as one.
  bool has_been_freed(const Request& request) const;

  /// Asks the driver how full the current device is.
  void measure_device();
  /// Does that unless the last answer is less than 10 ms old.
  void measure_device_unless_recent();
  bool device_is_nearly_full() const { return device_is_nearly_full_; }
  /// Returns the most that the cache may hold. That is 0 while the device is nearly full, since twinmem
  /// cannot see other processes run out of memory.
  std::size_t max_bytes(Side side) const;

 private:
  using Clock = std::chrono::steady_clock;

  mutable std::mutex mutex_;
  std::set<Request> freed_;
  std::atomic<Clock::time_point> next_measurement_ = Clock::time_point();
  std::atomic<std::size_t> device_bytes_ = 0;
  std::atomic<bool> device_is_nearly_full_ = false;
};

}  // namespace twinmem::interpose::cuda
