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

/// What some work does to one copy of a block.
struct Use {
  Side memory;
  Range range;
  bool writes;
};

/// The work that may still be using one block, and the waits that new work needs because of it.
/// Work on "no stream" is the host's when it is ordered, and any device work when it is noted.
class Hazards {
 public:
  /// With `eager`, owned streams are marked at once. That costs an event, but a later wait is then for this
  /// work alone, not for all that the stream has been given since.
  Hazards(Streams& streams, bool eager) : streams_(streams), eager_(eager) {}

  /// Puts `stream` behind all work that conflicts with `use`.
  void order(const Use& use, const StreamRef& stream);
  /// What the host would wait for before `use`, so that it can do so without the block's lock.
  struct Obstacles {
    std::vector<SyncPoint> points;
    bool everything = false;
  };
  void find_obstacles(const Use& use, Obstacles& obstacles);
  /// Records work that has just been submitted.
  void note(std::span<const Use> uses, const StreamRef& stream) noexcept;
  /// Records that work on `stream`, or `any_stream`, may be doing anything to the block.
  void note_unknown(StreamId stream) noexcept;

  /// After this, `open` cannot fail.
  void reserve_open();
  /// Work is being submitted to `stream` until `close`.
  std::uint32_t open(const Use& use, const StreamRef& stream);
  void close(std::uint32_t token) noexcept;
  bool any_open() const { return !open_.empty(); }
  /// The parts of `range` that open uses write on the device. Those of different streams may overlap.
  std::vector<Range> open_device_writes(const Range& range) const;

 private:
  /// The open uses of one stream.
  struct OpenOnStream {
    StreamRef stream;
    std::size_t count = 0;
    std::array<RangeTrees::Node, 2> reads = {RangeTrees::empty, RangeTrees::empty};
    std::array<RangeTrees::Node, 2> writes = reads;

    RangeTrees::Node& tree(Side memory, bool writing) { return (writing ? writes : reads)[index_of(memory)]; }
  };
  /// Which tree an open use is in.
  struct OpenUse {
    StreamId stream;
    Side memory;
    bool writes;
  };

  /// The uses of one stream. Once another stream waits for them they are frozen and later uses start afresh,
  /// so that streams which go on with separate slices stop waiting for each other.
  struct Work {
    StreamId stream = no_stream;
    SyncPoint end;
    std::vector<StreamId> waiters;  // not empty means frozen
    std::array<RangeSet, 2> reads;
    std::array<RangeSet, 2> writes;

    bool conflicts(const Use& use) const {
      const std::size_t memory = index_of(use.memory);
      return writes[memory].overlaps(use.range) || (use.writes && reads[memory].overlaps(use.range));
    }
  };

  bool conflicts(const OpenOnStream& open, const Use& use) const;
  std::vector<OpenOnStream>::iterator open_on(StreamId stream);
  bool still_names(const StreamRef& stream) const;
  void inherit_failures(const Use& use, const StreamRef& stream);
  void wait_for_everything();
  void follow_work(std::size_t index, const StreamRef& stream);
  Work& current_work(const StreamRef& stream);
  void forget_finished();

  Streams& streams_;
  bool eager_;
  StreamId unknown_ = no_stream;
  std::vector<Work> work_;
  std::vector<OpenOnStream> open_;
  RangeTrees open_ranges_;
  std::vector<OpenUse> open_uses_;  // by node, which is a use's token
};

}  // namespace twinmem::detail
