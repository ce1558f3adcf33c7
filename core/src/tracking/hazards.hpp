#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/streams.hpp"
#include "tracking/validity.hpp"

namespace twinmem::detail {

/// What some work does to one copy of a block.
struct Use {
  Side memory;
  Range range;
  bool writes;

  bool conflicts(const Use& other) const {
    return memory == other.memory && (writes || other.writes) && range.overlaps(other.range);
  }
};

/// The work that may still be using one block, and the waits that new work needs because of it.
/// Work on "no stream" is the host's when it is ordered, and any device work when it is noted.
class Hazards {
 public:
  struct Open {
    std::uint32_t token;
    Use use;
    StreamRef stream;
  };

  /// With `eager`, owned streams are marked at once. That costs an event, but a later wait is then for this
  /// work alone, not for all that the stream has been given since.
  Hazards(Streams& streams, bool eager) : streams_(streams), eager_(eager) {}

  /// Puts `stream` behind all work that conflicts with `use`.
  void order(const Use& use, const StreamRef& stream);
  /// What the host would wait for before `use`, so that it can do so without the block's lock.
  struct Obstacles {
    std::vector<Marker> markers;
    bool everything = false;
  };
  void find_obstacles(const Use& use, Obstacles& obstacles);
  /// Records work that has just been submitted.
  void note(std::span<const Use> uses, const StreamRef& stream) noexcept;
  /// Records that work on `stream`, or `any_stream`, may be doing anything to the block.
  void note_unknown(StreamId stream) noexcept;

  /// After this, `open` cannot fail.
  void reserve_open() { open_.reserve(open_.size() + 1); }
  /// Work is being submitted to `stream` until `close`.
  std::uint32_t open(const Use& use, const StreamRef& stream);
  void close(std::uint32_t token) noexcept;
  std::span<const Open> open_uses() const { return open_; }

 private:
  /// The uses of one stream. Once another stream waits for them they are frozen and later uses start afresh,
  /// so that streams which go on with separate slices stop waiting for each other.
  struct Work {
    StreamId stream = no_stream;
    std::shared_ptr<StreamState> owned;
    Marker marker;                  // null until someone needs it, if the stream is owned
    std::vector<StreamId> waiters;  // not empty means frozen
    std::array<RangeSet, 2> reads;
    std::array<RangeSet, 2> writes;

    bool conflicts(const Use& use) const {
      const std::size_t memory = index_of(use.memory);
      return writes[memory].overlaps(use.range) || (use.writes && reads[memory].overlaps(use.range));
    }
  };

  bool still_names(const StreamRef& stream) const;
  void wait_for_everything();
  void follow(const Marker& marker, const StreamRef& stream);
  void follow_work(std::size_t index, const StreamRef& stream);
  Work& current_work(const StreamRef& stream);
  void forget_finished();

  Streams& streams_;
  bool eager_;
  StreamId unknown_ = no_stream;
  std::uint32_t tokens_ = 0;
  std::vector<Work> work_;
  std::vector<Open> open_;
};

}  // namespace twinmem::detail
