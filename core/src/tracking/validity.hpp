#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include <twinmem/types.hpp>

#include "base/box.hpp"
#include "base/range_set.hpp"

namespace twinmem::detail {

constexpr Side other(Side side) { return side == Side::Host ? Side::Device : Side::Host; }
constexpr std::size_t index_of(Side side) { return static_cast<std::size_t>(side); }

/// Records which bytes of a block are stale on which side. No byte is stale on both.
class Validity {
 public:
  /// Returns the parts of `range` that are stale on `side`.
  std::vector<Range> stale(Side side, const Range& range);

  bool all_current() const { return stale_[0].empty() && stale_[1].empty(); }
  bool any_stale(Side side, const Range& range);
  /// Answers quickly, by ignoring the synced boxes. A false result is certain, but a true one is not.
  bool may_be_stale(Side side, const Range& range) const { return stale_[index_of(side)].overlaps(range); }

  /// Returns the parts of `range` that were written on `side`, and that the other side lacks.
  std::vector<Range> unsynced_writes(Side side, const Range& range);

  /// Records that `side` holds the only current copy.
  void mark_written(Side side, const Range& range);
  /// Records that new bytes are current only on `side`. They hold no values that twinmem knows of, so they
  /// are not unsynced writes.
  void mark_new(Side side, const Range& range);
  /// Records that the bytes which were stale on `side` have been copied there.
  void mark_current(Side side, const Range& range);
  /// Records that both sides are current.
  void mark_synced(const Range& range);
  void mark_synced(const Place& place, const Shape& shape);

  /// Added bytes are stale on the same side as the last old byte, and count as new.
  void resize(std::size_t old_bytes, std::size_t new_bytes);

 private:
  // A face of a grid has tens of thousands of rows, and the next write usually covers them all. A synced box
  // is therefore applied row by row only when a query or a write overlaps a part of it.
  struct SyncedBox {
    Place place;
    Shape shape;

    Range bounds() const { return {place.offset, end_of(place, shape)}; }
    bool operator==(const SyncedBox&) const = default;
  };

  void make_only_current(Side side, const Range& range);
  void apply(const SyncedBox& box);
  void apply_overlapping(const Range& range);

  std::array<RangeSet, 2> stale_;
  RangeSet unwritten_;  // These bytes have not been written since `mark_new`.
  std::vector<SyncedBox> boxes_;
};

}  // namespace twinmem::detail
