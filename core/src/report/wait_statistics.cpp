#include "report/wait_statistics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "report/format_parts.hpp"

namespace twinmem::detail {
namespace {

/// Threads wait at the same time, so the run gains only what one of them does.
Finding long_waits(const WaitReport& row, double saved_seconds) {
  return {Waste::Waits,
          {},
          row.site,
          row.waits,
          0,
          row.seconds,
          saved_seconds,
          fmt::format("The host waited {} in {}. The device's work must be done anyway, so a wait can save "
                      "only the host's time from there to its next wait, which comes to at most {}{}.",
                      format_seconds(row.seconds), count_of(row.waits, "call"), format_seconds(saved_seconds),
                      saved_seconds < row.overlap_seconds ? " on any one thread" : ""),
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
  if (latest.row != nullptr) {
    const Clock::duration overlap = std::clamp(now - time.waited - time.own - latest.end, {}, latest.waited);
    Figures& figures = latest.row->figures;
    figures.overlap += overlap;
    figures.most_overlap_of_a_thread =
        std::max(figures.most_overlap_of_a_thread, latest.overlap_by_row[latest.row->index] += overlap);
  }
  latest.row = &row;
  latest.waited = time.waited;
  latest.end = now;
}

void WaitStatistics::add_to(Report& report) const {
  const std::scoped_lock lock(mutex_);
  std::vector<Figures> ended;
  for (const auto& row : rows_.rows()) ended.push_back(row.figures);
  for (const auto& [thread, latest] : latest_) {
    const Clock::duration overlap = std::min(Clock::now() - latest.end, latest.waited);
    const auto earlier = latest.overlap_by_row.find(latest.row->index);
    Figures& figures = ended[latest.row->index];
    figures.overlap += overlap;
    figures.most_overlap_of_a_thread =
        std::max(figures.most_overlap_of_a_thread,
                 earlier != latest.overlap_by_row.end() ? earlier->second + overlap : overlap);
  }
  for (const auto& row : rows_.rows()) {
    const Figures& figures = ended[row.index];
    const WaitReport& wait = report.waits.emplace_back(
        WaitReport{row.site, figures.waits, in_seconds(figures.time), in_seconds(figures.overlap)});
    if (wait.seconds >= std::max(1e-3, report.seconds / 100))
      report.suggestions.push_back(long_waits(wait, in_seconds(figures.most_overlap_of_a_thread)));
  }
  std::ranges::sort(report.waits, std::greater<>(), &WaitReport::seconds);
}

}  // namespace twinmem::detail
