#include "services/streams.hpp"

#include "front/runtime.hpp"

namespace twinmem::detail::services {

StreamRef resolve_uncaptured(Stream stream, std::string_view operation) {
  return runtime().streams.resolve_uncaptured(stream, operation);
}

void refuse_capture(const StreamRef& stream, std::string_view operation) {
  runtime().streams.refuse_capture(stream.native, operation);
}

StreamRef resolve_capturable(Stream stream, std::string_view operation) {
  return runtime().streams.resolve_capturable(stream, operation);
}

int device_of(const StreamRef& stream) { return runtime().streams.device_of(stream); }

StreamRef blocking_stream(int device) { return runtime().streams.service(Service::Blocking, device); }

void synchronize(const StreamRef& stream) { runtime().streams.wait(stream); }

bool is_captured(Stream stream) { return runtime().backend->capturing(stream.native()); }

void require_working_device(const StreamRef& stream) { runtime().backend->idle(stream.native); }

void StreamEvent::record(const StreamRef& stream) {
  if (event_.use_count() > 1) {
    event_ = runtime().streams.mark(stream);
  } else {
    runtime().streams.mark_again(event_, stream);
  }
}

bool StreamEvent::done() const { return runtime().backend->done(event_->native); }

void StreamEvent::wait_on_host() const { runtime().backend->wait_event(event_->native); }

void StreamEvent::wait_on(const StreamRef& stream) const {
  runtime().backend->order_after(event_->native, stream.native);
}

void LazyEvent::make_stream_wait(const StreamRef& stream) {
  if (!last_ || !stream || (last_.native == stream.native && last_.id == stream.id)) return;
  StreamFailures& failures = runtime().streams.failures();
  if (failures.any_pending() && !stream.captured) failures.inherit(last_.id, stream.id);
  if (!unmarked_) return event_.wait_on(stream);
  if (const Marker marker = runtime().streams.mark_if_open(*unmarked_))
    runtime().backend->order_after(marker->native, stream.native);
}

void LazyEvent::record(const StreamRef& stream) {
  if (stream) event_.record(stream);
  unmarked_.reset();
  last_ = stream;
}

void LazyEvent::record_lazily(const StreamRef& stream) {
  if (stream.owned == nullptr || stream.captured) return record(stream);
  if (unmarked_.get() != stream.owned) unmarked_ = stream.owned->shared_from_this();
  last_ = stream;
}

bool LazyEvent::done() {
  if (unmarked_) {
    event_.event_ = runtime().streams.mark_if_open(*unmarked_);
    unmarked_.reset();
    if (!event_.event_) last_ = {};
  }
  return !last_ || event_.done();
}

}  // namespace twinmem::detail::services
