#pragma once

#include <array>
#include <map>
#include <vector>

#include "base/range_set.hpp"
#include "streams/captured_streams.hpp"
#include "tracking/hazards.hpp"

namespace twinmem::detail {

/// What the work of a `Graph` has done to one block so far. A launch cannot stop between two calls to copy or
/// to wait, so this works out beforehand what tracking would do there.
class CapturedBlock {
 public:
  /// Makes the current stream follow the graph's conflicting uses on other streams, and notes this one.
  void order(const Use& use, CapturedStreams& streams);

  /// The parts of `range` that the graph has neither written nor synced, and so finds as they were at its
  /// launch.
  std::vector<Range> unchanged(const Range& range) const;
  /// The parts of `range` that the graph has written on the other side, and not synced since.
  std::vector<Range> stale(Side side, const Range& range) const {
    return stale_[index_of(side)].within(range);
  }
  /// Whether the graph has written any of `range` on the host, other than by a sync.
  bool written_on_host(const Range& range) const { return written_on_host_.overlaps(range); }

  /// The parts of `range` that the graph has written on the device since it last wrote their attached
  /// members.
  std::vector<Range> members_overwritten(const Range& range) const {
    return members_overwritten_.within(range);
  }

  void members_written(const Range& range) { members_overwritten_.erase(range); }
  void written(Side side, const Range& range);
  void synced(const Range& range);

 private:
  struct StreamUses {
    std::size_t position = 0;  // of the stream's latest use of the block
    std::array<RangeSet, 2> reads;
    std::array<RangeSet, 2> writes;
  };

  std::map<CapturedStreams::Index, StreamUses> uses_;
  RangeSet changed_;
  RangeSet written_on_host_;
  RangeSet members_overwritten_;
  std::array<RangeSet, 2> stale_;
};

}  // namespace twinmem::detail
