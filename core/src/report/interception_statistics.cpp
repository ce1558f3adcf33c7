#include "report/interception_statistics.hpp"

namespace twinmem::detail {

void InterceptionStatistics::add_call(InterceptedWork work, bool served, std::size_t bytes,
                                      std::chrono::duration<double> time) {
  const std::scoped_lock lock(mutex_);
  InterceptionReport& row = rows_[static_cast<std::size_t>(work)];
  ++row.calls;
  if (served) ++row.served;
  row.bytes += bytes;
  row.seconds += time.count();
}

void InterceptionStatistics::add_allocation(std::size_t bytes) noexcept {
  live_bytes_ += bytes;
  ++live_allocations_;
}

void InterceptionStatistics::remove_allocation(std::size_t bytes) noexcept {
  live_bytes_ -= bytes;
  --live_allocations_;
}

void InterceptionStatistics::add_to(Report& report) const {
  const std::scoped_lock lock(mutex_);
  for (const InterceptionReport& row : rows_) {
    if (row.calls != 0) report.intercepted.push_back(row);
  }
  report.totals.live_bytes += live_bytes_;
  report.totals.live_blocks += live_allocations_;
}

}  // namespace twinmem::detail
