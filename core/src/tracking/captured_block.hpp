#pragma once

#include <array>
#include <map>
#include <vector>

#include "base/range_set.hpp"
#include "streams/captured_streams.hpp"
#include "tracking/hazards.hpp"

namespace twinmem::detail {

/// Records what the work captured in a `Graph` has done to one block so far. The host cannot add a copy or a
/// wait in the middle of a launch, so this class works out during the capture which ones tracking needs.
class CapturedBlock {
 public:
  /// Makes the current stream wait for the graph's conflicting uses on other streams, and records `use`.
  void order(const Use& use, CapturedStreams& streams);

  /// Returns the parts of `range` that the graph has neither written nor synced.
  std::vector<Range> unchanged(const Range& range) const;
  /// Returns the parts of `range` that the graph has written on the other side, and not synced since.
  std::vector<Range> stale(Side side, const Range& range) const {
    return stale_[index_of(side)].within(range);
  }
  /// Returns true if the graph has written any of `range` on the host, other than by a sync.
  bool written_on_host(const Range& range) const { return written_on_host_.overlaps(range); }

  /// Returns the parts of `range` that the graph has written on the device since it last wrote their attached
  /// members.
  std::vector<Range> with_overwritten_members(const Range& range) const {
    return members_overwritten_.within(range);
  }

  void mark_members_restored(const Range& range) { members_overwritten_.erase(range); }
  void mark_written(Side side, const Range& range);
  void mark_synced(const Range& range);

 private:
  struct StreamUses {
    std::size_t position = 0;  // The stream's latest use of the block was at this position.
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
