#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include <twinmem/report.hpp>

#include "base/locks.hpp"

namespace twinmem::detail {

/// Names the rows of `Report::intercepted`.
enum class InterceptedWork : std::uint8_t { DeviceAllocation, PinnedAllocation, PageableCopy };

/// Counts the program's own CUDA calls, and the memory that they have allocated outside the registry. The
/// class is thread-safe.
class InterceptionStatistics {
 public:
  void add_call(InterceptedWork work, bool served, std::size_t bytes, std::chrono::duration<double> time);
  void add_allocation(std::size_t bytes) noexcept;
  void remove_allocation(std::size_t bytes) noexcept;

  std::size_t live_bytes() const noexcept { return live_bytes_; }

  /// Adds the rows to a report, and the live allocations to its totals.
  void add_to(Report& report) const;

 private:
  std::atomic<std::size_t> live_bytes_ = 0;
  std::atomic<std::size_t> live_allocations_ = 0;
  mutable Mutex<LockRank::Leaf> mutex_;
  std::array<InterceptionReport, 3> rows_ = {
      {{"device allocations"}, {"pinned allocations"}, {"large pageable copies"}}};
};

}  // namespace twinmem::detail
