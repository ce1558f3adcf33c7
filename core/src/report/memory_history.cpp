#include "report/memory_history.hpp"

#include <algorithm>
#include <map>
#include <span>
#include <tuple>

#include "report/row_table.hpp"

namespace twinmem::detail {

bool MemoryHistory::is_larger(const Share& a, const Share& b) {
  return std::tie(b.bytes, a.holder) < std::tie(a.bytes, b.holder);
}

void MemoryHistory::reserve_holders(std::size_t count) {
  closed_.reserve(most_intervals);
  if (holders_.size() < count) holders_.resize(count);
}

std::size_t MemoryHistory::bytes_at(Moment moment, const Holder& holder) const noexcept {
  return holder.saved_for_mark[moment] == marks_[moment] ? holder.saved_bytes[moment] : holder.bytes;
}

std::size_t& MemoryHistory::before_change(std::size_t holder, double now) noexcept {
  close_intervals_before(now);
  Holder& changed = holders_[holder];
  for (const Moment moment : {Peak, IntervalPeak, Failure})
    changed.saved_bytes[moment] = bytes_at(moment, changed);
  changed.saved_for_mark = marks_;
  return changed.bytes;
}

// A total that equals the peak replaces it, so that a block which gets its label late is shown with it.
void MemoryHistory::add(std::size_t holder, std::size_t bytes, double now) noexcept {
  before_change(holder, now) += bytes;
  total_ += bytes;
  if (total_ >= interval_peak_) {
    interval_peak_ = total_;
    mark(IntervalPeak);
  }
  if (total_ >= peak_) {
    peak_ = total_;
    peak_seconds_ = now;
    mark(Peak);
  }
}

void MemoryHistory::remove(std::size_t holder, std::size_t bytes, double now) noexcept {
  before_change(holder, now) -= bytes;
  total_ -= bytes;
}

MemoryHistory::Interval MemoryHistory::open_interval() const noexcept {
  Interval interval = {interval_peak_};
  auto& largest = interval.largest;
  for (std::size_t holder = 0; holder < holders_.size(); ++holder) {
    const std::size_t bytes = bytes_at(IntervalPeak, holders_[holder]);
    if (bytes <= largest.back().bytes) continue;
    const std::span<Share> smaller(std::ranges::upper_bound(largest, bytes, std::greater<>(), &Share::bytes),
                                   largest.end());
    std::shift_right(smaller.begin(), smaller.end(), 1);
    smaller.front() = {holder, bytes};
  }
  return interval;
}

void MemoryHistory::close_intervals_before(double now) noexcept {
  while (now >= interval_seconds_ * static_cast<double>(closed_.size() + 1)) {
    closed_.push_back(open_interval());
    interval_peak_ = total_;
    mark(IntervalPeak);
    if (closed_.size() < most_intervals) continue;
    for (std::size_t i = 0; i < most_intervals / 2; ++i)
      closed_[i] = std::ranges::max(closed_[2 * i], closed_[(2 * i) + 1], {}, &Interval::total);
    closed_.resize(most_intervals / 2);
    interval_seconds_ *= 2;
  }
}

std::vector<MemoryHolder> MemoryHistory::holders_at(Moment moment, const Describe& describe) const {
  constexpr std::size_t most_holders = 32;
  std::vector<Share> shares;
  for (std::size_t holder = 0; holder < holders_.size(); ++holder) {
    if (const std::size_t bytes = bytes_at(moment, holders_[holder])) shares.push_back({holder, bytes});
  }
  std::ranges::sort(shares, is_larger);
  std::vector<MemoryHolder> holders;
  for (const Share& share : shares) {
    if (holders.size() < most_holders) {
      holders.push_back(describe(share.holder));
    } else if (holders.size() == most_holders) {
      holders.push_back({std::string(label_of_others), {}, {}});
    }
    holders.back().bytes += share.bytes;
  }
  return holders;
}

std::vector<MemorySeries> MemoryHistory::series(const Describe& describe) const {
  constexpr std::size_t most_series = 12;
  std::map<std::size_t, std::size_t> highest;
  for (const Interval& interval : closed_) {
    for (const auto& [holder, bytes] : interval.largest) {
      if (bytes != 0) highest[holder] = std::max(highest[holder], bytes);
    }
  }
  std::vector<Share> shown;
  shown.reserve(highest.size());
  for (const auto& [holder, bytes] : highest) shown.push_back({holder, bytes});
  std::ranges::sort(shown, is_larger);
  shown.resize(std::min(shown.size(), most_series));

  MemorySeries others = {{std::string(label_of_others), {}, {}}, {}};
  for (const Interval& interval : closed_) others.bytes.push_back(interval.total);
  std::vector<MemorySeries> all;
  for (const auto& [holder, most_bytes] : shown) {
    MemorySeries& one =
        all.emplace_back(MemorySeries{describe(holder), std::vector<std::size_t>(closed_.size())});
    one.holder.bytes = most_bytes;
    for (std::size_t i = 0; i < closed_.size(); ++i) {
      for (const Share& share : closed_[i].largest) one.bytes[i] += share.holder == holder ? share.bytes : 0;
      others.bytes[i] -= one.bytes[i];
    }
  }
  others.holder.bytes = std::ranges::max(others.bytes);
  if (others.holder.bytes != 0) all.push_back(std::move(others));
  return all;
}

MemoryReport MemoryHistory::report(MemoryType type, double now, const Describe& describe) const {
  MemoryHistory ended = *this;
  ended.closed_.reserve(most_intervals);
  ended.close_intervals_before(now);
  ended.closed_.push_back(ended.open_interval());
  return {type,
          total_,
          peak_,
          peak_seconds_,
          holders_at(Peak, describe),
          ended.interval_seconds_,
          ended.series(describe)};
}

}  // namespace twinmem::detail
