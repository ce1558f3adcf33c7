#include "report/wait_statistics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "report/format_parts.hpp"

namespace twinmem::detail {
namespace {

Finding long_waits(const WaitReport& row) {
  return {Waste::Waits,
          {},
          row.site,
          row.waits,
          0,
          row.seconds,
          row.overlap_seconds,
          fmt::format("The host waited {} in {}. The device's work must be done anyway, so a wait "
                      "can save only the host's time "
                      "from there to its next wait, which comes to at most {}.",
                      format_seconds(row.seconds), count_of(row.waits, "call"),
                      format_seconds(row.overlap_seconds)),
          "Wait later or less often, so that the host works while the device does."};
}

}  // namespace

void WaitStatistics::add(CallSite site, CallTime time) {
  constexpr std::size_t most_threads = 1024;
  const Clock::time_point now = Clock::now();
  const std::scoped_lock lock(mutex_);
  auto& row = rows_.row_of({{}, site});
  ++row.figures.waits;
  row.figures.time += time.waited;
  if (latest_.size() == most_threads) latest_.clear();
  Latest& latest = latest_[std::this_thread::get_id()];
  // A call's own work, such as its blocking copy, needs the device's results, and so could not overlap.
  if (latest.row != nullptr)
    latest.row->figures.overlap += std::clamp(now - time.waited - time.own - latest.end, {}, latest.waited);
  latest = {&row, time.waited, now};
}

void WaitStatistics::add_to(Report& report) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& row : rows_.rows())
    report.waits.push_back(
        {row.site, row.figures.waits, in_seconds(row.figures.time), in_seconds(row.figures.overlap)});
  for (const auto& [thread, latest] : latest_)
    report.waits[latest.row->index].overlap_seconds +=
        in_seconds(std::min(Clock::now() - latest.end, latest.waited));
  std::ranges::sort(report.waits, std::greater<>(), &WaitReport::seconds);
  for (const WaitReport& row : report.waits) {
    if (row.seconds >= std::max(1e-3, report.seconds / 100)) report.suggestions.push_back(long_waits(row));
  }
}

}  // namespace twinmem::detail
