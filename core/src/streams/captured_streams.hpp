#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "backend/graph_api.hpp"
#include "streams/sync_point.hpp"

namespace twinmem::detail {

/// Lists the streams that the work of a `Graph` has used so far, and adds the order between them that
/// twinmem's calls would have had outside a graph.
class CapturedStreams {
 public:
  /// Streams are numbered as they appear, since a destroyed stream's handle can be given to a new one.
  using Index = std::size_t;

  CapturedStreams(Streams& streams, GraphCapture& capture, const StreamRef& origin);

  /// Makes the stream the current one. It must be called before twinmem puts work on a captured stream.
  Index use(const StreamRef& stream);
  /// Returns the stream of the call that is being recorded.
  Index current() const { return current_; }
  NativeStream native(Index stream) const { return entries_[stream].native; }
  /// Returns true for a forked stream that twinmem neither owns nor has borrowed. The program may destroy
  /// such a stream unseen, so its index may stand for several streams that have had the same handle.
  bool foreign(Index stream) const { return stream != 0 && !entries_[stream].state; }
  /// Returns the number of twinmem's calls on the current stream.
  std::size_t position() const { return entries_[current_].past.at(current_); }

  /// Records an event behind the current stream's work so far.
  SyncPoint record_current() { return record(current_); }
  /// Records that the current stream has been made to wait for the point.
  void note_wait(const SyncPoint& point);
  /// Makes the current stream wait for the call at `position` of stream `earlier`, unless it already does.
  void follow(Index earlier, std::size_t position);

  /// Returns true if any stream but the first has been used.
  bool forked() const { return entries_.size() > 1; }

 private:
  /// This vector clock holds, for each stream, the position of its latest call that an event or a stream is
  /// ordered after.
  using Past = std::map<Index, std::size_t>;

  struct Entry {
    NativeStream native;
    std::shared_ptr<StreamState> state = nullptr;
    /// This point follows twinmem's latest call on the stream. It counts as passed until it is recorded.
    SyncPoint end = {};
    Past past = {};
  };

  static bool destroyed(const Entry& entry);
  const SyncPoint& record(Index stream);

  Streams& streams_;
  GraphCapture& capture_;
  std::vector<Entry> entries_;
  std::unordered_map<NativeStream, Index> by_handle_;
  std::unordered_map<NativeEvent, Past> pasts_of_events_;
  Index current_ = 0;
};

}  // namespace twinmem::detail
