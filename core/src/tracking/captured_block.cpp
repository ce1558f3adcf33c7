#include "tracking/captured_block.hpp"

namespace twinmem::detail {

void CapturedBlock::order(const Use& use, CapturedStreams& streams) {
  const std::size_t side = index_of(use.side);
  for (const auto& [stream, uses] : uses_) {
    if (uses.writes[side].overlaps(use.range) || (use.writes && uses.reads[side].overlaps(use.range)))
      streams.follow(stream, uses.position);
  }
  StreamUses& own = uses_[streams.current()];
  own.position = streams.position();
  (use.writes ? own.writes : own.reads)[side].insert(use.range);
}

std::vector<Range> CapturedBlock::unchanged(const Range& range) const {
  std::vector<Range> parts;
  std::size_t begin = range.begin;
  for (const Range& changed : changed_.within(range)) {
    if (begin < changed.begin) parts.push_back({begin, changed.begin});
    begin = changed.end;
  }
  if (begin < range.end) parts.push_back({begin, range.end});
  return parts;
}

void CapturedBlock::mark_written(Side side, const Range& range) {
  changed_.insert(range);
  stale_[index_of(side)].erase(range);
  stale_[index_of(other(side))].insert(range);
  (side == Side::Host ? written_on_host_ : members_overwritten_).insert(range);
}

void CapturedBlock::mark_synced(const Range& range) {
  changed_.insert(range);
  for (RangeSet& stale : stale_) stale.erase(range);
}

}  // namespace twinmem::detail
