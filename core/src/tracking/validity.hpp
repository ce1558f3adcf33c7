#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include <twinmem/types.hpp>

#include "base/box.hpp"
#include "base/range_set.hpp"

namespace twinmem::detail {

constexpr Side other(Side side) { return side == Side::Host ? Side::Device : Side::Host; }
constexpr std::size_t index_of(Side side) { return static_cast<std::size_t>(side); }

/// Which bytes of a block are stale on which side. No byte is stale on both.
class Validity {
 public:
  /// The parts of `range` that are stale on `side`.
  std::vector<Range> stale(Side side, const Range& range);

  bool all_current() const { return stale_[0].empty() && stale_[1].empty(); }
  bool any_stale(Side side, const Range& range);
  /// False only if nothing is.
  bool may_be_stale(Side side, const Range& range) const { return stale_[index_of(side)].overlaps(range); }

  /// The parts of `range` that were written on `side`, and that the other side lacks.
  std::vector<Range> unsynced(Side side, const Range& range);

  /// `side` now holds the only current copy.
  void written(Side side, const Range& range);
  /// As `written`, for new bytes. They hold no values that twinmem knows of, so they are not `unsynced`.
  void start_on(Side side, const Range& range);
  /// All that was stale on `side` has been copied there.
  void refreshed(Side side, const Range& range);
  /// Both sides are current.
  void synced(const Range& range);
  void synced(const Place& place, const Shape& shape);

  /// Bounds on the bytes whose state may have changed since the last call.
  std::optional<Range> take_changes() { return std::exchange(changed_, std::nullopt); }

  /// New bytes are stale where the last old one is, and unwritten.
  void resize(std::size_t old_bytes, std::size_t new_bytes);

 private:
  // A face has tens of thousands of rows, and the next write usually covers them all. So a synced box is
  // entered row by row only when someone asks about it.
  struct SyncedBox {
    Place place;
    Shape shape;

    Range bounds() const { return {place.offset, end_of(place, shape)}; }
    bool operator==(const SyncedBox&) const = default;
  };

  void note_change(const Range& range) { changed_ = range.joined_with(changed_.value_or(range)); }
  void make_newest(Side side, const Range& range);
  void apply(const SyncedBox& box);
  void apply_overlapping(const Range& range);

  std::array<RangeSet, 2> stale_;
  RangeSet unwritten_;  // since `start_on`
  std::vector<SyncedBox> boxes_;
  std::optional<Range> changed_;
};

}  // namespace twinmem::detail
