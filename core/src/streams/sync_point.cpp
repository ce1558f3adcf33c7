#include "streams/sync_point.hpp"

#include <twinmem/error.hpp>

#include "streams/call_timer.hpp"
#include "streams/streams.hpp"

namespace twinmem::detail {

SyncPoint SyncPoint::after_all_work(Streams& streams) noexcept {
  SyncPoint point;
  point.state_ = State::AfterAllWork;
  point.streams_ = &streams;
  point.stream_ = any_stream;
  return point;
}

[[gnu::noinline]] void SyncPoint::record(Streams& streams, const StreamRef& stream) {
  if (stream) {
    const int device = streams.device_of(stream);
    if (event_.use_count() == 1 && event_->device == device) {
      // Copying the pointer orders this thread after one that has just dropped its last copy of the event.
      const std::shared_ptr<const PooledEvent> event = event_;
      streams.backend().events().record(event->native, stream.native);
    } else {
      streams.note_used(device);
      std::shared_ptr<const PooledEvent> event = streams.events().take(device);
      streams.backend().events().record(event->native, stream.native);
      event_ = std::move(event);
    }
  }
  state_ = stream ? State::Recorded : State::Passed;
  streams_ = &streams;
  stream_ = stream.id;
  native_stream_ = stream.native;
  lazy_stream_.reset();
}

[[gnu::noinline]] void SyncPoint::record_lazily_on_new_stream(Streams& streams, const StreamRef& stream) {
  if (stream.state == nullptr || stream.captured) return record(streams, stream);
  lazy_stream_ = stream.state->shared_from_this();
  state_ = State::Lazy;
  streams_ = &streams;
  stream_ = stream.id;
  native_stream_ = stream.native;
}

bool SyncPoint::is_blocked_by_capture() const {
  if (state_ != State::Lazy) return false;
  const std::scoped_lock lock(lazy_stream_->mutex_);
  return lazy_stream_->is_open() && streams_->backend().streams().is_capturing(native_stream_);
}

void SyncPoint::ensure_event() {
  if (state_ != State::Lazy) return;
  const std::shared_ptr<StreamState> stream = lazy_stream_;
  const std::scoped_lock lock(stream->mutex_);
  if (!stream->is_open()) {
    state_ = stream->end_.state_;
    event_ = stream->end_.event_;
    lazy_stream_.reset();
  } else if (streams_->backend().streams().is_capturing(native_stream_)) {
    throw Error("twinmem: cannot wait for earlier work on a stream while it is being captured");
  } else {
    record(*streams_, stream->ref());
  }
}

bool SyncPoint::try_ensure_event() {
  if (state_ != State::Lazy) return true;
  {
    const std::shared_ptr<StreamState> stream = lazy_stream_;
    const std::scoped_lock lock(stream->mutex_);
    if (stream->is_open() && streams_->backend().streams().is_capturing(native_stream_)) return false;
    if (stream->is_open() && streams_->backend().streams().is_idle(native_stream_)) {
      state_ = State::Passed;
      lazy_stream_.reset();
    }
  }
  ensure_event();
  return true;
}

bool SyncPoint::query() {
  ensure_event();
  if (state_ == State::Recorded && streams_->backend().events().query(event_->native)) state_ = State::Passed;
  return is_passed();
}

bool SyncPoint::poll() {
  ensure_event();
  if (state_ == State::Recorded && streams_->backend().events().poll(event_->native)) state_ = State::Passed;
  return is_passed();
}

void SyncPoint::wait() {
  ensure_event();
  if (state_ == State::Recorded) {
    const TimedWait timed;
    streams_->backend().events().synchronize(event_->native);
  }
  if (state_ == State::AfterAllWork) streams_->wait_all();
  state_ = State::Passed;
}

void SyncPoint::make_wait(const StreamRef& later) {
  if (!later || is_after_all_work()) return wait();
  if (is_passed() || (later.id != no_stream && later.id == stream_ && later.native == native_stream_)) return;
  ensure_event();
  state_ == State::Recorded ? streams_->backend().events().make_wait(event_->native, later.native) : wait();
}

NativeEvent SyncPoint::native_event() const { return event_->native; }

int SyncPoint::device() const { return event_->device; }

}  // namespace twinmem::detail
