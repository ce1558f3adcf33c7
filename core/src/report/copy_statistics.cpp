#include "report/copy_statistics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "base/sizes.hpp"
#include "report/counting.hpp"
#include "report/format_parts.hpp"

namespace twinmem::detail {
namespace {

using CopyRow = RowTable<CopyStatistics::Figures>::Row;

/// Holds the small copies that a thread has made in a row.
struct Streak {
  const CopyStatistics* owner = nullptr;
  CopyRow* row = nullptr;
  const void* first = nullptr;
  std::size_t length = 0;
  CopyCount uncounted;
  Clock::duration uncounted_time = {};
};
thread_local Streak streak;

constexpr std::string_view no_link = " The peak copy speed was not measured, so no saving is given.";

/// Timing a copy costs several microseconds, so only a row's first copies, large ones, and one in 32 of the
/// rest are timed.
bool is_worth_timing(std::size_t earlier_copies, std::size_t bytes) {
  return earlier_copies < 4 || bytes >= 8 * mib || scattered(earlier_copies) % 32 == 0;
}

Finding pageable_copies(const CopyRow& row, const std::optional<LinkReport>& link) {
  const auto [copies, bytes] = row.figures.large_pageable;
  const double seconds = in_seconds(row.figures.large_pageable_time);
  Finding finding = {Waste::PageableCopies,
                     row.label,
                     row.site,
                     copies,
                     bytes,
                     seconds,
                     0,
                     fmt::format("{} went in {} large pageable {}, which took {}.", format_bytes(bytes),
                                 copies, copies == 1 ? "copy" : "copies", format_seconds(seconds)),
                     "Pin the host memory: make the block HostPinned, or use cudaMallocHost."};
  if (!link) {
    finding.evidence += no_link;
    return finding;
  }
  const double speed = speed_of(*link, row.figures.direction);
  const double pinned =
      (static_cast<double>(bytes) / speed) + (static_cast<double>(copies) * link->latency_seconds);
  finding.saved_seconds = std::max(0.0, seconds - pinned);
  finding.evidence += fmt::format(" Pinned copies would take {} at the measured peak of {}.",
                                  format_seconds(pinned), format_speed(speed));
  return finding;
}

Finding small_copies(const CopyRow& row, const std::optional<LinkReport>& link) {
  const auto [copies, bytes] = row.figures.in_streaks;
  const double seconds = in_seconds(row.figures.streak_time);
  Finding finding = {
      Waste::SmallCopies,
      row.label,
      row.site,
      copies,
      bytes,
      seconds,
      0,
      fmt::format("{} went in {} small copies, in {} that began here, and the calls took {}.",
                  format_bytes(bytes), copies, count_of(row.figures.streaks, "run"), format_seconds(seconds)),
      "Join the copies that no kernel separates: pass their regions to one call, as a batch."};
  if (!link) {
    finding.evidence += no_link;
    return finding;
  }
  const double speed = speed_of(*link, row.figures.direction);
  const double joined = (seconds * ratio(row.figures.streaks, copies)) + (static_cast<double>(bytes) / speed);
  finding.saved_seconds = std::max(0.0, seconds - joined);
  finding.evidence += fmt::format(
      " One such call for each run, and the bytes at the measured peak of {}, would take {}. twinmem does "
      "not see kernels, so that assumes none between the copies of a run.",
      format_speed(speed), format_seconds(joined));
  return finding;
}

}  // namespace

CopyStatistics::Row& CopyStatistics::row_of(const CopyDescription& copy) {
  const unsigned kind = static_cast<unsigned>(copy.direction) << 16U |
                        static_cast<unsigned>(copy.form) << 8U | static_cast<unsigned>(copy.pageable);
  Row& row = rows_.row_of(copy.origin, kind);
  row.figures.direction = copy.direction;
  row.figures.form = copy.form;
  row.figures.pageable = copy.pageable;
  return row;
}

CopyStatistics::Measurement::Measurement(CopyStatistics& statistics, const CopyDescription& copy,
                                         MeasuredDevice* device, NativeStream stream)
    : statistics_(statistics), bytes_(copy.bytes), batchable_(copy.batchable), blocks_(device == nullptr) {
  constexpr std::size_t most_running = 64;
  std::unique_lock lock(statistics.mutex_);
  row_ = &statistics.row_of(copy);
  const bool is_sampled = !blocks_ && is_worth_timing(row_->figures.all.copies, bytes_);
  lock.unlock();
  if (is_sampled) {
    statistics.poll();
    if (statistics.running_count_ < most_running) stream_timer_ = device->start_timer(stream);
  }
  call_timer_ = {};
}

void CopyStatistics::Measurement::submitted() {
  const Clock::duration time = call_timer_.elapsed().own;
  if (stream_timer_) stream_timer_->stop();
  Sample sample = {std::move(stream_timer_), row_, bytes_};
  const std::scoped_lock lock(statistics_.mutex_);
  Figures& figures = row_->figures;
  add_copies(figures.all, {1, bytes_});
  figures.call_time += time;
  if (blocks_) {
    add_copies(figures.timed, {1, bytes_});
    figures.timed_seconds += in_seconds(time);
  }
  if (figures.pageable && bytes_ >= mib) {
    add_copies(figures.large_pageable, {1, bytes_});
    figures.large_pageable_time += time;
  }
  statistics_.follow_streak(*row_, batchable_, bytes_, time);
  if (!sample.timer) return;
  statistics_.running_.push_back(std::move(sample));
  ++statistics_.running_count_;
}

/// Counts a streak of 8 or more small copies by one thread in one direction. A streak ends at any other copy,
/// when its first copy is repeated, and at `end_streak`.
void CopyStatistics::follow_streak(Row& row, const void* batchable, std::size_t bytes, Clock::duration time) {
  constexpr std::size_t worth_a_batch = 8;
  if (batchable == nullptr || bytes >= 64 * kib) {
    streak = {};
    return;
  }
  if (streak.owner != this || streak.row->figures.direction != row.figures.direction ||
      streak.first == batchable)
    streak = {this, &row, batchable, 0, {}};
  add_copies(streak.uncounted, {1, bytes});
  streak.uncounted_time += time;
  if (++streak.length < worth_a_batch) return;
  Figures& figures = streak.row->figures;
  if (streak.length == worth_a_batch) ++figures.streaks;
  add_copies(figures.in_streaks, std::exchange(streak.uncounted, {}));
  figures.streak_time += std::exchange(streak.uncounted_time, {});
}

void CopyStatistics::end_streak() noexcept { streak = {}; }

void CopyStatistics::add_replayed(const CopyDescription& copy) {
  const std::scoped_lock lock(mutex_);
  add_copies(row_of(copy).figures.all, {1, copy.bytes});
}

void CopyStatistics::poll() noexcept {
  if (running_count_ == 0) return;
  std::vector<Sample> taken;
  {
    const std::scoped_lock lock(mutex_);
    taken.swap(running_);
  }
  for (Sample& sample : taken) {
    const std::optional<double> seconds = sample.timer->seconds();
    const std::scoped_lock lock(mutex_);
    try {
      if (!seconds) {
        running_.push_back(std::move(sample));
        continue;
      }
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the copy is then not timed
    }
    --running_count_;
    if (seconds.value_or(0) <= 0) continue;
    add_copies(sample.row->figures.timed, {1, sample.bytes});
    sample.row->figures.timed_seconds += *seconds;
  }
}

void CopyStatistics::measure_link(MeasuredDevice& device) noexcept try {
  if (!link_is_wanted_.load(std::memory_order_relaxed) || !device.may_block() ||
      !link_is_wanted_.exchange(false))
    return;
  const std::optional<LinkReport> link = device.measure_link();
  const std::scoped_lock lock(mutex_);
  link_ = link;
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  // The program's own calls report a device that has failed.
}

void CopyStatistics::add_to(Report& report) const {
  const std::scoped_lock lock(mutex_);
  report.link = link_;
  for (const Row& row : rows_.rows()) {
    const Figures& figures = row.figures;
    if (figures.all.copies == 0) continue;
    report.transfers.push_back({row.site, row.label, figures.direction, figures.form, figures.pageable,
                                figures.all, figures.timed, figures.timed_seconds,
                                in_seconds(figures.call_time)});
    if (figures.large_pageable.copies != 0) report.suggestions.push_back(pageable_copies(row, link_));
    if (figures.streaks != 0) report.suggestions.push_back(small_copies(row, link_));
  }
  std::ranges::sort(report.transfers, [](const TransferReport& a, const TransferReport& b) {
    return std::tie(b.all.bytes, a.site, a.label, a.direction) <
           std::tie(a.all.bytes, b.site, b.label, b.direction);
  });
}

}  // namespace twinmem::detail
