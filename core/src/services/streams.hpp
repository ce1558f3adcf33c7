// Streams and events, and waiting for them.
#pragma once

#include <memory>
#include <string_view>

#include <twinmem/export.hpp>

#include "base/stream_ref.hpp"

namespace twinmem::detail {
struct PooledEvent;
}  // namespace twinmem::detail

namespace twinmem::detail::services {

using detail::no_stream;
using detail::StreamId;
using detail::StreamRef;

// Both throw `Error` for a stream that is being captured.
TWINMEM_EXPORT StreamRef resolve_uncaptured(Stream stream, std::string_view operation);
TWINMEM_EXPORT void refuse_capture(const StreamRef& stream, std::string_view operation);
/// For work that can be captured. Inside a `Graph` it must be, so any other stream throws `Error`.
TWINMEM_EXPORT StreamRef resolve_capturable(Stream stream, std::string_view operation);

TWINMEM_EXPORT bool is_captured(Stream stream);
TWINMEM_EXPORT int device_of(const StreamRef& stream);
/// The library's own stream, for work that the host will wait for at once.
TWINMEM_EXPORT StreamRef blocking_stream(int device);

/// Blocks until the stream's work is over, or with no stream until all device work is.
TWINMEM_EXPORT void synchronize(const StreamRef& stream);
inline void synchronize_device() { synchronize({}); }
/// Never blocks. Throws if the stream's device has failed, as after a kernel's fault.
TWINMEM_EXPORT void require_working_device(const StreamRef& stream);

/// Marks a point on a stream. All calls but `record` need it to have been recorded. A copy keeps its point
/// when the original is recorded again, and so does an event whose recording fails.
class TWINMEM_EXPORT StreamEvent {
 public:
  void record(const StreamRef& stream);
  /// Never blocks.
  bool done() const;
  void wait_on_host() const;
  /// Later work on `stream` follows it. The host does not wait.
  void wait_on(const StreamRef& stream) const;

 private:
  friend class LazyEvent;

  std::shared_ptr<const PooledEvent> event_;
};

/// This event keeps one object's work in order as it moves from stream to stream, and can put off being
/// recorded until another stream needs it. Its streams are all in one capture, or in none.
class TWINMEM_EXPORT LazyEvent {
 public:
  /// Makes later work on the stream wait for the event, if it has been recorded.
  void make_stream_wait(const StreamRef& stream);
  /// Records the event after the stream's work so far.
  void record(const StreamRef& stream);
  /// Does what `record` does, but the event may also come after later work. On an owned or borrowed stream,
  /// that calls no CUDA function.
  void record_lazily(const StreamRef& stream);
  /// Returns true if the stream has passed the event, or if it has not been recorded. It never blocks.
  bool done();

 private:
  StreamRef last_;  // only to compare with
  StreamEvent event_;
  std::shared_ptr<StreamState> unmarked_;  // the stream, while the event is not on it
};

}  // namespace twinmem::detail::services
