#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "streams/streams.hpp"
#include "tracking/range_tree.hpp"
#include "tracking/validity.hpp"

namespace twinmem::detail {

/// Says what some work does to one side of a block.
struct Use {
  Side side;
  Range range;
  bool writes;
};

/// Records the work that may still be using one block, and makes new work wait for the part of it that
/// conflicts. Two uses conflict if they overlap and either one writes. The record's lock guards the object.
class Hazards {
 public:
  /// With `eager`, an event is recorded at once even on an owned or borrowed stream. That costs a CUDA call,
  /// but a later wait is then for this work alone, and not for all that the stream has been given since.
  Hazards(Streams& streams, bool eager) : streams_(streams), eager_(eager) {}

  /// Makes `stream` wait for all work that conflicts with `use`. With no stream, the host waits.
  void order(const Use& use, const StreamRef& stream);
  /// Lists what the host must wait for before a use, so that it can wait with the block unlocked.
  struct Conflicts {
    std::vector<SyncPoint> points;
    bool all_work = false;
  };
  void find_conflicts(const Use& use, Conflicts& found);
  /// Records work that has just been submitted. With no stream, the work may be running on any stream.
  void record(std::span<const Use> uses, const StreamRef& stream) noexcept;
  /// Records that work on `stream`, or `any_stream`, may be doing anything to the block.
  void record_unknown_work(StreamId stream) noexcept;

  /// Allocates ahead, so that the next `open` cannot fail.
  void reserve_open();
  /// Records that work for `use` is submitted to `stream` until `close` is given the returned token.
  std::uint32_t open(const Use& use, const StreamRef& stream);
  void close(std::uint32_t token) noexcept;
  bool any_open() const { return !open_.empty(); }
  /// Returns the parts of `range` that open uses write on the device. Parts from different streams may
  /// overlap.
  std::vector<Range> open_device_writes(const Range& range) const;

 private:
  /// Holds the open uses of one stream.
  struct OpenOnStream {
    StreamRef stream;
    std::size_t count = 0;
    std::array<RangeTrees::Node, 2> reads = {RangeTrees::empty, RangeTrees::empty};
    std::array<RangeTrees::Node, 2> writes = reads;

    RangeTrees::Node& tree(Side side, bool writing) { return (writing ? writes : reads)[index_of(side)]; }
  };
  /// Says which tree an open use is in.
  struct OpenUse {
    StreamId stream;
    Side side;
    bool writes;
  };

  /// Holds the submitted uses of one stream. Once another stream waits for an entry, the entry is frozen, and
  /// later uses go into a new one. Streams that go on with separate slices thus stop waiting for each other.
  struct Work {
    StreamId stream = no_stream;
    SyncPoint end;
    std::vector<StreamId> waiters;  // The entry is frozen if it has any.
    std::array<RangeSet, 2> reads;
    std::array<RangeSet, 2> writes;

    bool conflicts(const Use& use) const {
      const std::size_t side = index_of(use.side);
      return writes[side].overlaps(use.range) || (use.writes && reads[side].overlaps(use.range));
    }
  };

  bool conflicts(const OpenOnStream& open, const Use& use) const;
  std::vector<OpenOnStream>::iterator open_on(StreamId stream);
  bool handle_is_still_valid(const StreamRef& stream) const;
  void inherit_failures(const Use& use, const StreamRef& stream);
  void wait_for_all_work();
  void wait_for_entry(std::size_t index, const StreamRef& stream);
  Work& unfrozen_entry(const StreamRef& stream);
  void remove_finished();

  Streams& streams_;
  bool eager_;
  StreamId unknown_work_on_ = no_stream;
  std::vector<Work> work_;
  std::vector<OpenOnStream> open_;
  RangeTrees open_ranges_;
  std::vector<OpenUse> open_uses_;  // The index is a use's token, which is also its node.
};

}  // namespace twinmem::detail
