#include "base/range_set.hpp"

#include <iterator>

#include "base/branchless.hpp"

namespace twinmem::detail {
namespace {

constexpr std::size_t max_leaf_ranges = 128;

template <class Vector>
auto nth(Vector& vector, std::size_t index) {
  return vector.begin() + static_cast<std::ptrdiff_t>(index);
}

template <class Vector>
std::size_t count_ending_before(const Vector& sorted, std::size_t offset) {
  if (sorted.empty()) return 0;
  std::size_t first = 0;
  for (std::size_t left = sorted.size(); left > 1; left -= left / 2) {
    first = unless_zero(sorted[first + (left / 2) - 1].end < offset, first + (left / 2), first);
  }
  return first + (sorted[first].end < offset ? 1 : 0);
}

}  // namespace

RangeSet::Position RangeSet::first_reaching(std::size_t offset) const {
  // A loop that goes through a block in order asks only about the last range, or about what follows it.
  if (leaves_.empty() || leaves_.back().end < offset) return {leaves_.size(), 0};
  const std::vector<Range>& last = leaves_.back().ranges;
  if (last.size() > 1 && last[last.size() - 2].end < offset) return {leaves_.size() - 1, last.size() - 1};
  const std::size_t leaf = count_ending_before(leaves_, offset);
  return {leaf, count_ending_before(leaves_[leaf].ranges, offset)};
}

bool RangeSet::overlaps(const Range& range) const {
  if (empty()) return false;
  const Position first = first_reaching(range.begin + 1);
  return first.leaf != leaves_.size() && leaves_[first.leaf].ranges[first.index].begin < range.end;
}

std::vector<Range> RangeSet::within(const Range& range) const {
  std::vector<Range> parts;
  for (Position next = first_reaching(range.begin + 1); next.leaf < leaves_.size();
       next = {next.leaf + 1, 0}) {
    const std::vector<Range>& ranges = leaves_[next.leaf].ranges;
    for (; next.index < ranges.size(); ++next.index) {
      if (ranges[next.index].begin >= range.end) return parts;
      parts.push_back(ranges[next.index].clipped_to(range));
    }
  }
  return parts;
}

void RangeSet::set_end(Position position, std::size_t end) {
  at(position).end = end;
  leaves_[position.leaf].end = leaves_[position.leaf].ranges.back().end;
}

RangeSet::Position RangeSet::drop_until(Position from, std::size_t limit) {
  if (from.leaf < leaves_.size() && from.index != 0) {
    Leaf& leaf = leaves_[from.leaf];
    const std::size_t stop = std::max(from.index, count_ending_before(leaf.ranges, limit + 1));
    leaf.ranges.erase(nth(leaf.ranges, from.index), nth(leaf.ranges, stop));
    leaf.end = leaf.ranges.back().end;
    if (from.index < leaf.ranges.size()) return from;
    from = {from.leaf + 1, 0};
  }
  std::size_t stop = from.leaf;
  while (stop < leaves_.size() && leaves_[stop].end <= limit) ++stop;
  leaves_.erase(nth(leaves_, from.leaf), nth(leaves_, stop));
  if (from.leaf < leaves_.size()) {
    std::vector<Range>& ranges = leaves_[from.leaf].ranges;
    ranges.erase(ranges.begin(), nth(ranges, count_ending_before(ranges, limit + 1)));
  }
  return from;
}

[[gnu::noinline]] void RangeSet::insert_at(Position position, const Range& range) {
  if (leaves_.empty()) {
    leaves_.push_back({range.end, {range}});
    return;
  }
  if (position.leaf == leaves_.size()) position = {position.leaf - 1, leaves_.back().ranges.size()};
  Leaf& leaf = leaves_[position.leaf];
  leaf.ranges.insert(nth(leaf.ranges, position.index), range);
  leaf.end = leaf.ranges.back().end;
  if (leaf.ranges.size() < max_leaf_ranges) return;

  constexpr std::size_t half = max_leaf_ranges / 2;
  Leaf upper = {leaf.end, {nth(leaf.ranges, half), leaf.ranges.end()}};
  Leaf& lower = *std::prev(leaves_.insert(nth(leaves_, position.leaf + 1), std::move(upper)));
  lower.ranges.resize(half);
  lower.end = lower.ranges.back().end;
}

void RangeSet::insert(const Range& range) {
  const Position first = first_reaching(range.begin);
  if (first.leaf == leaves_.size() || at(first).begin > range.end) {
    insert_at(first, range);
    return;
  }
  at(first).begin = std::min(at(first).begin, range.begin);
  if (at(first).end >= range.end) return;
  const Position last = first_reaching(range.end);
  const std::size_t end =
      last.leaf != leaves_.size() && at(last).begin <= range.end ? at(last).end : range.end;
  drop_until({first.leaf, first.index + 1}, end);
  set_end(first, end);
}

void RangeSet::insert(const RangeSet& other) {
  for (const Leaf& leaf : other.leaves_) {
    for (const Range& range : leaf.ranges) insert(range);
  }
}

void RangeSet::absorb(RangeSet& other) {
  if (other.leaves_.size() <= leaves_.size()) return insert(other);
  other.insert(*this);
  leaves_.swap(other.leaves_);
}

[[gnu::noinline]] void RangeSet::erase(const Range& range) {
  Position next = first_reaching(range.begin + 1);
  if (next.leaf == leaves_.size()) return;
  const Range first = at(next);
  if (first.begin < range.begin) {
    if (first.end > range.end) {
      insert_at(next, {first.begin, range.begin});
      at(first_reaching(first.end)).begin = range.end;
      return;
    }
    set_end(next, range.begin);
    ++next.index;
  }
  next = drop_until(next, range.end);
  if (next.leaf != leaves_.size()) at(next).begin = std::max(at(next).begin, range.end);
}

}  // namespace twinmem::detail
