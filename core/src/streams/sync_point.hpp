#pragma once

#include <memory>

#include <twinmem/export.hpp>

#include "backend/stream_ref.hpp"

namespace twinmem::detail {

class Streams;
struct PooledEvent;

/// A point in a stream's work, which the host or another stream can wait for. A point that has not been
/// recorded counts as passed. A copy keeps its place when the original is recorded again, and so does a point
/// whose recording fails. The class is not thread-safe, but each thread may use its own copy.
class TWINMEM_EXPORT SyncPoint {
 public:
  /// Returns a point after all work on every device. No event stands for it, so only a wait shows that it has
  /// been passed, and every wait for it blocks the host.
  static SyncPoint after_all_work(Streams& streams) noexcept;

  /// Moves the point behind the stream's work so far, and records an event there. With no stream, the work is
  /// already over, so the point counts as passed.
  void record(Streams& streams, const StreamRef& stream);
  /// Does what `record` does. On an owned or borrowed stream that is not being captured, it makes no CUDA
  /// call, and the event is recorded only when it is first needed. The point may then lie after later work
  /// too.
  void record_lazily(Streams& streams, const StreamRef& stream) {
    if (state_ != State::Lazy || lazy_stream_.get() != stream.state || stream.captured)
      record_lazily_on_new_stream(streams, stream);
  }

  // These five record a lazy point's event, and throw `Error` if its stream is being captured.

  void ensure_event();
  /// Returns true if the stream has passed the point. It never blocks.
  bool query();
  /// Does what `query` does, except that a simulated device may run queued work on the calling thread.
  bool poll();
  /// Blocks the host until the stream has passed the point.
  void wait();
  /// Makes later work on `later` wait for the point. With no stream, the host waits.
  void make_wait(const StreamRef& later);

  /// Calls `ensure_event`, but records nothing on a stream that is idle. Returns false, and changes nothing,
  /// if the point is lazy and its stream is being captured.
  bool try_ensure_event();
  /// Returns true if the point is lazy and its stream is being captured.
  bool is_blocked_by_capture() const;

  /// Returns true if the point is known to have been passed. It makes no CUDA call.
  bool is_passed() const { return state_ == State::Passed; }
  bool is_after_all_work() const { return state_ == State::AfterAllWork; }
  /// Returns the stream on which the point was last recorded, or `no_stream`.
  StreamId stream() const { return stream_; }

  // These two may be called only after `record` on a stream.
  NativeEvent native_event() const;
  int device() const;

 private:
  enum class State : std::uint8_t { Passed, Lazy, Recorded, AfterAllWork };

  void record_lazily_on_new_stream(Streams& streams, const StreamRef& stream);

  State state_ = State::Passed;
  Streams* streams_ = nullptr;
  StreamId stream_ = no_stream;
  NativeStream native_stream_ = nullptr;  // It is only compared, since the stream may be gone.
  std::shared_ptr<StreamState> lazy_stream_;
  std::shared_ptr<const PooledEvent> event_;  // It is kept in every state, so that `record` can reuse it.
};

}  // namespace twinmem::detail
