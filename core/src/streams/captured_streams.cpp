#include "streams/captured_streams.hpp"

#include <algorithm>

#include <twinmem/error.hpp>

#include "streams/streams.hpp"

namespace twinmem::detail {

CapturedStreams::CapturedStreams(Streams& streams, GraphCapture& capture, const StreamRef& origin)
    : streams_(streams), capture_(capture), entries_{{origin.native}}, by_handle_{{origin.native, 0}} {}

bool CapturedStreams::destroyed(const Entry& entry) { return entry.state && !entry.state->is_open(); }

CapturedStreams::Index CapturedStreams::use(const StreamRef& stream) {
  const auto found = by_handle_.find(stream.native);
  if (found != by_handle_.end() && !destroyed(entries_[found->second])) {
    current_ = found->second;
  } else {
    entries_.push_back({stream.native});
    current_ = by_handle_[stream.native] = entries_.size() - 1;
  }
  Entry& entry = entries_[current_];
  if (current_ != 0 && !entry.state && stream.state != nullptr)
    entry.state = stream.state->shared_from_this();
  entry.end = {};
  ++entry.past[current_];
  return current_;
}

const SyncPoint& CapturedStreams::record(Index stream) {
  Entry& entry = entries_[stream];
  entry.end.record(streams_, {.native = entry.native});
  pasts_of_events_[entry.end.native_event()] = entry.past;
  return entry.end;
}

void CapturedStreams::note_wait(const SyncPoint& point) {
  const auto found = pasts_of_events_.find(point.native_event());
  if (found == pasts_of_events_.end()) return;  // Another thread has recorded it.
  Past& past = entries_[current_].past;
  for (const auto& [other, position] : found->second) past[other] = std::max(past[other], position);
}

void CapturedStreams::follow(Index earlier, std::size_t position) {
  if (foreign(earlier) || foreign(current_)) return capture_.add_barrier();
  if (entries_[current_].past[earlier] >= position) return;
  const Entry& entry = entries_[earlier];
  if (entry.end.is_passed() && destroyed(entry))
    throw Error("twinmem: a stream of a Graph was destroyed before an Event was recorded behind its work");
  SyncPoint end = entry.end.is_passed() ? record(earlier) : entry.end;
  end.make_wait({.native = native(current_)});
  note_wait(end);
}

}  // namespace twinmem::detail
