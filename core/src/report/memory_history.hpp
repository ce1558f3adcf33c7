#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include <twinmem/report.hpp>

namespace twinmem::detail {

/// Follows who holds one type of memory over time, in bounded space. A holder is a small number. The class is
/// not thread-safe.
///
/// The run is divided into at most 512 intervals, whose length doubles when they run out. An interval keeps
/// the holders' bytes at the moment of its highest total, so no peak is lost.
class MemoryHistory {
 public:
  using Describe = std::function<MemoryHolder(std::size_t holder)>;

  /// Makes room for the holders below `count`.
  void reserve_holders(std::size_t count);

  // `now` is in seconds since recording began, and never falls.
  void add(std::size_t holder, std::size_t bytes, double now) noexcept;
  void remove(std::size_t holder, std::size_t bytes, double now) noexcept;
  /// Remembers the present holders for `holders_at_failure`.
  void note_failure() noexcept { mark(Failure); }

  bool was_used() const { return peak_ != 0; }
  MemoryReport report(MemoryType type, double now, const Describe& describe) const;
  std::vector<MemoryHolder> holders_at_failure(const Describe& describe) const {
    return holders_at(Failure, describe);
  }

 private:
  /// Names the moments whose holders are remembered.
  enum Moment : std::uint8_t { Peak, IntervalPeak, Failure };

  /// Marking a moment takes constant time, since it only raises that moment's number. A holder saves its
  /// bytes when it first changes after that.
  struct Holder {
    std::size_t bytes = 0;
    std::array<std::size_t, 3> saved_bytes = {};
    std::array<std::uint64_t, 3> saved_for_mark = {};
  };
  struct Share {
    std::size_t holder = 0;
    std::size_t bytes = 0;
  };
  struct Interval {
    std::size_t total = 0;
    std::array<Share, 24> largest = {};  ///< The largest holder comes first.
  };

  static constexpr std::size_t most_intervals = 512;

  /// Orders shares by their bytes, and equal ones by their holders.
  static bool is_larger(const Share& a, const Share& b);
  void mark(Moment moment) noexcept { ++marks_[moment]; }
  std::size_t bytes_at(Moment moment, const Holder& holder) const noexcept;
  /// Returns the holder's bytes, for the caller to change.
  std::size_t& before_change(std::size_t holder, double now) noexcept;
  Interval open_interval() const noexcept;
  void close_intervals_before(double now) noexcept;
  std::vector<MemoryHolder> holders_at(Moment moment, const Describe& describe) const;
  std::vector<MemorySeries> series(const Describe& describe) const;

  std::vector<Holder> holders_;
  std::array<std::uint64_t, 3> marks_ = {};
  std::size_t total_ = 0;
  std::size_t peak_ = 0;
  double peak_seconds_ = 0;
  std::size_t interval_peak_ = 0;
  double interval_seconds_ = 100e-6;
  std::vector<Interval> closed_;  // Its capacity is reserved, so that closing an interval cannot fail.
};

}  // namespace twinmem::detail
