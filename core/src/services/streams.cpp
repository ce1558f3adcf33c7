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

StreamRef blocking_stream(int device) { return runtime().streams.internal(InternalStream::Blocking, device); }

void synchronize(const StreamRef& stream) { runtime().streams.wait(stream); }

bool is_captured(Stream stream) { return runtime().backend->streams().is_capturing(stream.native()); }

void require_working_device(const StreamRef& stream) { runtime().backend->streams().is_idle(stream.native); }

}  // namespace twinmem::detail::services
