#include "tracking/validity.hpp"

#include <algorithm>

namespace twinmem::detail {

bool Validity::any_stale(Side side, const Range& range) {
  if (!may_be_stale(side, range)) return false;
  apply_overlapping(range);
  return may_be_stale(side, range);
}

std::vector<Range> Validity::stale(Side side, const Range& range) {
  return any_stale(side, range) ? stale_[index_of(side)].within(range) : std::vector<Range>();
}

void Validity::make_only_current(Side side, const Range& range) {
  if (!boxes_.empty()) {
    std::erase_if(boxes_, [&](const SyncedBox& box) { return range.contains(box.bounds()); });
    apply_overlapping(range);
  }
  stale_[index_of(side)].erase(range);
  stale_[index_of(other(side))].insert(range);
}

std::vector<Range> Validity::unsynced_writes(Side side, const Range& range) {
  std::vector<Range> parts;
  for (Range rest : stale(other(side), range)) {
    for (const Range& gap : unwritten_.within(rest)) {
      if (rest.begin < gap.begin) parts.push_back({rest.begin, gap.begin});
      rest.begin = gap.end;
    }
    if (rest.begin < rest.end) parts.push_back(rest);
  }
  return parts;
}

void Validity::mark_written(Side side, const Range& range) {
  make_only_current(side, range);
  if (!unwritten_.empty()) unwritten_.erase(range);
}

void Validity::mark_new(Side side, const Range& range) {
  make_only_current(side, range);
  unwritten_.insert(range);
}

void Validity::mark_current(Side side, const Range& range) { stale_[index_of(side)].erase(range); }

void Validity::mark_synced(const Range& range) {
  for (RangeSet& stale : stale_) stale.erase(range);
}

void Validity::mark_synced(const Place& place, const Shape& shape) {
  const SyncedBox box = {place, shape};
  if (!stale_[0].overlaps(box.bounds()) && !stale_[1].overlaps(box.bounds())) return;
  if (std::ranges::find(boxes_, box) != boxes_.end()) return;
  constexpr std::size_t max_boxes = 64;
  if (boxes_.size() == max_boxes) {
    apply(boxes_.back());
    boxes_.pop_back();
  }
  boxes_.push_back(box);
}

void Validity::apply(const SyncedBox& box) {
  for (std::size_t plane = 0; plane < box.shape.planes; ++plane) {
    for (std::size_t row = 0; row < box.shape.rows; ++row) {
      const std::size_t begin =
          box.place.offset + (plane * box.place.plane_stride) + (row * box.place.row_stride);
      mark_synced({begin, begin + box.shape.row_bytes});
    }
  }
}

[[gnu::noinline]] void Validity::apply_overlapping(const Range& range) {
  const auto overlapping = [&](const SyncedBox& box) { return box.bounds().overlaps(range); };
  for (const SyncedBox& box : boxes_) {
    if (overlapping(box)) apply(box);
  }
  std::erase_if(boxes_, overlapping);
}

void Validity::resize(std::size_t old_bytes, std::size_t new_bytes) {
  apply_overlapping({0, old_bytes});
  if (new_bytes < old_bytes) unwritten_.erase({new_bytes, old_bytes});
  if (new_bytes > old_bytes) unwritten_.insert({old_bytes, new_bytes});
  for (RangeSet& stale : stale_) {
    if (new_bytes < old_bytes) stale.erase({new_bytes, old_bytes});
    if (new_bytes > old_bytes && stale.overlaps({old_bytes - 1, old_bytes}))
      stale.insert({old_bytes, new_bytes});
  }
}

}  // namespace twinmem::detail
