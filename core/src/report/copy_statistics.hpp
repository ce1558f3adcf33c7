#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include <twinmem/report.hpp>

#include "base/locks.hpp"
#include "report/measured_device.hpp"
#include "report/row_table.hpp"
#include "streams/call_timer.hpp"

namespace twinmem::detail {

/// Describes one call that copies.
struct CopyDescription {
  Origin origin;
  CopyDirection direction;
  CopyForm form;
  bool pageable;
  std::size_t bytes;
  /// For a single range between the host and a device, which a batch could take, this is its host address.
  const void* batchable = nullptr;
};

/// Counts and times copies by source line, and finds pageable and small ones. The class is thread-safe.
class CopyStatistics {
 public:
  struct Figures {
    CopyDirection direction = {};
    CopyForm form = {};
    bool pageable = false;
    CopyCount all, timed;
    double timed_seconds = 0;
    Clock::duration call_time = {};
    CopyCount large_pageable;
    Clock::duration large_pageable_time = {};
    /// These count the streaks of small copies that began with a copy of this row.
    std::size_t streaks = 0;
    CopyCount in_streaks;
    Clock::duration streak_time = {};
  };

  /// Measures a copy from just before it is submitted. If it is destroyed without `submitted`, the copy
  /// failed.
  class TWINMEM_EXPORT Measurement {
   public:
    /// The host's clock times a copy that is complete on return, for which `device` is null. Otherwise the
    /// copy runs on `stream`, where events time a sample of the row's copies.
    Measurement(CopyStatistics& statistics, const CopyDescription& copy, MeasuredDevice* device,
                NativeStream stream);
    void submitted();

   private:
    CopyStatistics& statistics_;
    RowTable<Figures>::Row* row_;
    std::size_t bytes_;
    const void* batchable_;
    bool blocks_;
    std::unique_ptr<StreamTimer> stream_timer_;
    CallTimer call_timer_;
  };

  /// Keeps this thread's next small copy from counting as one that could join those before it.
  static void end_streak() noexcept;
  /// Counts a copy that a graph's launch has made.
  void add_replayed(const CopyDescription& copy);
  /// Takes the times of the sampled copies that have ended. It makes CUDA calls, but never blocks.
  void poll() noexcept;

  /// Measures the link, unless that has been tried already or is not safe now.
  void measure_link(MeasuredDevice& device) noexcept;

  /// Adds the transfers, the link, and the suggestions about pageable and small copies.
  void add_to(Report& report) const;

 private:
  using Row = RowTable<Figures>::Row;
  struct Sample {
    std::unique_ptr<StreamTimer> timer;
    Row* row;
    std::size_t bytes;
  };

  // These two need the lock.
  Row& row_of(const CopyDescription& copy);
  void follow_streak(Row& row, const void* batchable, std::size_t bytes, Clock::duration time);

  mutable Mutex<LockRank::Leaf> mutex_;
  RowTable<Figures> rows_;
  std::vector<Sample> running_;
  std::atomic<std::size_t> running_count_ = 0;  // It also counts the samples that `poll` has taken out.
  std::optional<LinkReport> link_;
  std::atomic<bool> link_is_wanted_ = true;
};

}  // namespace twinmem::detail
