#include "tracking/pending_changes.hpp"

#include <algorithm>
#include <span>
#include <vector>

namespace twinmem::detail {
namespace {

/// Returns the written rows as offsets from the field's base, sorted, with adjacent rows merged.
std::span<const Range> sorted_rows(const WrittenBytes& bytes) {
  const std::scoped_lock lock(bytes.mutex);
  if (bytes.rows) return *bytes.rows;
  std::vector<Range> rows;
  for (const auto& [place, shape] : bytes.boxes) {
    for (std::size_t plane = 0; plane < shape.planes; ++plane) {
      for (std::size_t i = 0; i < shape.rows; ++i) {
        const std::size_t row = place.row_list != nullptr ? place.row_list[i] : i;
        const std::size_t begin = place.offset + (plane * place.plane_stride) + (row * place.row_stride);
        rows.push_back({begin, begin + shape.row_bytes});
      }
    }
  }
  std::ranges::sort(rows, {}, &Range::begin);
  std::vector<Range> merged;
  for (const Range& row : rows) {
    if (!merged.empty() && row.begin <= merged.back().end) {
      merged.back() = merged.back().joined_with(row);
    } else {
      merged.push_back(row);
    }
  }
  return bytes.rows.emplace(std::move(merged));
}

/// Visits the parts of a field's sorted ranges that lie in a block, with offsets from the block's start.
template <class Visit>
void for_each_in_block(std::span<const Range> ranges, std::size_t origin, const Range& whole,
                       const Visit& visit) {
  const Range window = {runs_backwards(origin) ? 0 - origin : 0, whole.end - origin};
  for (auto next = std::ranges::upper_bound(ranges, window.begin, {}, &Range::end);
       next != ranges.end() && next->begin < window.end; ++next) {
    const Range part = next->clipped_to(window);
    visit(Range{part.begin + origin, part.end + origin});
  }
}

}  // namespace

void PendingChanges::mark_synced(const Place& place, const Shape& shape) {
  const Range bounds = {place.offset, end_of(place, shape)};
  if (bounds.size() == shape.bytes()) return mark_synced(bounds);
  synced_in_parts_ = true;
  if (pending_.empty() && !validity_.may_be_stale(Side::Host, bounds) &&
      !validity_.may_be_stale(Side::Device, bounds)) {
    return;
  }
  defer({Kind::Synced, Side::Host, place.offset, shape.row_bytes, shape.rows, shape.planes, place.row_stride,
         place.plane_stride});
}

void PendingChanges::mark_written(Side side, const Range& range) { add(Kind::Written, side, range); }

void PendingChanges::mark_written(Side side, const WrittenBytes& bytes, std::size_t origin) {
  defer({.kind = Kind::Written, .side = side, .offset = origin, .bytes = &bytes});
}

void PendingChanges::mark_new(const Range& range) { add(Kind::New, Side::Host, range); }

void PendingChanges::add(Kind kind, Side side, const Range& range) {
  const Change change = {kind, side, range.begin, range.size()};
  if (!pending_.empty() && range != whole_) return defer(change);
  apply_change(change);
  if (!pending_.empty()) clear();
}

void PendingChanges::defer(const Change& change) {
  if (latest_ == change) return;
  auto found = pending_.find(change);
  if (found == pending_.end()) {
    // Changes by destroyed plans are applied, or a program that keeps making plans would keep all their
    // boxes.
    const auto outdated = [](const auto& entry) {
      return entry.second.bytes && entry.second.bytes->owner.expired();
    };
    constexpr std::size_t most_changes = 16384;
    if (pending_.size() == most_changes ||
        (change.bytes != nullptr && std::ranges::any_of(pending_, outdated)))
      apply_pending();
    found =
        pending_
            .emplace(change, Entry{0, change.bytes != nullptr ? change.bytes->shared_from_this() : nullptr})
            .first;
  }
  found->second.sequence = ++sequence_;
  latest_ = change;
}

void PendingChanges::clear() noexcept {
  pending_.clear();
  latest_.reset();
}

/// If this throws, every change stays pending. Applying a change twice does no harm.
[[gnu::noinline]] void PendingChanges::apply_pending() {
  std::vector<std::pair<std::uint64_t, const Change*>> in_order;
  in_order.reserve(pending_.size());
  for (const auto& [change, entry] : pending_) in_order.emplace_back(entry.sequence, &change);
  std::ranges::sort(in_order);
  for (const auto& numbered : in_order) apply_change(*numbered.second);
  clear();
}

void PendingChanges::apply_change(const Change& change) {
  const Range range = {change.offset, change.offset + change.row_bytes};
  if (change.bytes != nullptr) {
    apply_field_write(change.side, *change.bytes, change.offset);
  } else if (change.kind == Kind::Written) {
    validity_.mark_written(change.side, range);
  } else if (change.kind == Kind::New) {
    validity_.mark_new(change.side, range);
  } else if (change.rows * change.planes == 1) {
    validity_.mark_synced(range);
  } else {
    validity_.mark_synced({change.offset, change.row_stride, change.plane_stride},
                          {change.row_bytes, change.rows, change.planes});
  }
}

/// A program that syncs a block only as a whole computes on the side where it exchanges, so all of the field
/// counts as written there. A program that syncs parts may move only the faces and ghosts, and compute on the
/// other side.
void PendingChanges::apply_field_write(Side side, const WrittenBytes& bytes, std::size_t origin) {
  bool covered = false;
  if (!synced_in_parts_ && !bytes.arrays.empty()) {
    covered = true;
    for_each_in_block(bytes.arrays, origin, whole_, [&](const Range& array) {
      const std::vector<Range> kept = validity_.unsynced_writes(other(side), array);
      validity_.mark_written(side, array);
      for (const Range& part : kept) validity_.mark_written(other(side), part);
      covered = covered && kept.empty();
    });
  }
  if (covered) return;
  for_each_in_block(sorted_rows(bytes), origin, whole_,
                    [&](const Range& row) { validity_.mark_written(side, row); });
}

}  // namespace twinmem::detail
