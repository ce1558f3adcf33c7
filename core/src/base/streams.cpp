#include "base/streams.hpp"

#include <fmt/core.h>

#include <bit>

#include <twinmem/error.hpp>

namespace twinmem::detail {

Streams::~Streams() {
  for (const PerDevice& device : devices_) {
    for (NativeEvent event : device.spare_events) backend_.destroy_event(event);
    for (const auto& stream : device.services) {
      if (stream) destroy(*stream);
    }
  }
}

void Streams::refuse_capture(NativeStream stream, std::string_view operation) const {
  Recording::refuse(operation);
  if (stream != nullptr && backend_.capturing(stream)) [[unlikely]] {
    throw Error(fmt::format("twinmem: {} cannot be captured in a CUDA graph; call it outside the capture",
                            operation));
  }
}

StreamRef Streams::resolve_capturable(Stream stream, std::string_view operation) const {
  if (capturing(stream)) [[unlikely]] {
    const StreamRef captured = {stream.native_, any_stream, stream.state_, true};
    if (Recording* const recording = Recording::current()) recording->streams().use(captured);
    return captured;
  }
  if (Recording::current() != nullptr) [[unlikely]] {
    Recording::refuse(
        fmt::format("{} with {}", operation, stream.native_ == nullptr ? "no stream" : "another stream"));
  }
  return identify(stream);
}

int Streams::device_of(const StreamRef& stream) const {
  if (stream.owned != nullptr) return stream.owned->device();
  return backend_.traits().device_count == 1 ? 0 : backend_.stream_device(stream.native);
}

std::shared_ptr<StreamState> Streams::create(int device) {
  NativeStream native = backend_.create_stream(device);
  note_used(device);
  try {
    return std::make_shared<StreamState>(native, backend_.stream_id(native), device);
  } catch (...) {
    backend_.destroy_stream(native);
    throw;
  }
}

void Streams::destroy(StreamState& stream) noexcept {
  const std::scoped_lock lock(stream.mutex_);
  stream.open_ = false;
  backend_.destroy_stream(stream.ref_.native);
}

std::shared_ptr<StreamState> Streams::borrow(NativeStream native) {
  constexpr std::uintptr_t last_default_handle = 2;  // null, the legacy stream, and the thread's own
  if (reinterpret_cast<std::uintptr_t>(native) <= last_default_handle) return nullptr;
  refuse_capture(native, "borrowing a stream");
  const int device = device_of({.native = native});
  auto stream = std::make_shared<StreamState>(native, backend_.stream_id(native), device);
  note_used(device);
  return stream;
}

void Streams::let_go(StreamState& stream) noexcept {
  const std::scoped_lock lock(stream.mutex_);
  stream.open_ = false;
  try {
    if (!backend_.capturing(stream.ref_.native)) stream.last_marker_ = mark(stream.ref_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a wait for the device takes its place
  }
  stream.end_unknown_ = stream.last_marker_ == nullptr;
}

const StreamRef& Streams::service(Service service, int device) {
  const std::scoped_lock lock(mutex_);
  auto& stream = devices_.at(static_cast<std::size_t>(device)).services.at(static_cast<std::size_t>(service));
  if (!stream) stream = create(device);
  return stream->ref();
}

Marker Streams::spare_event(int device) {
  std::vector<NativeEvent>& spares = devices_.at(static_cast<std::size_t>(device)).spare_events;

  struct Borrowed : PooledEvent {
    Borrowed(Streams& streams, std::vector<NativeEvent>& spare_events, int on_device)
        : PooledEvent{nullptr, on_device}, owner(streams), spares(spare_events) {
      const std::scoped_lock lock(owner.mutex_);
      if (spares.empty()) {
        std::size_t& events = owner.devices_.at(static_cast<std::size_t>(device)).events;
        spares.reserve(
            std::bit_ceil(events + 1));  // room for every event, so that returning one cannot throw
        native = owner.backend_.create_event(device);
        ++events;
      } else {
        native = spares.back();
        spares.pop_back();
      }
    }
    Borrowed(const Borrowed&) = delete;
    Borrowed& operator=(const Borrowed&) = delete;
    ~Borrowed() {
      const std::scoped_lock lock(owner.mutex_);
      spares.push_back(native);
    }

    Streams& owner;
    std::vector<NativeEvent>& spares;
  };

  return std::make_shared<const Borrowed>(*this, spares, device);
}

[[gnu::noinline]] Marker Streams::mark(const StreamRef& stream) {
  const int device = device_of(stream);
  note_used(device);
  Marker marker = spare_event(device);
  backend_.record(marker->native, stream.native);
  return marker;
}

void Streams::mark_again(Marker& marker, const StreamRef& stream) {
  if (marker && marker->device == device_of(stream)) {
    backend_.record(marker->native, stream.native);
  } else {
    marker = mark(stream);
  }
}

Marker Streams::mark_if_open(StreamState& stream) {
  const std::scoped_lock lock(stream.mutex_);
  if (stream.end_unknown_) {
    wait_all();
    stream.end_unknown_ = false;
  }
  if (!stream.open_) return stream.last_marker_;
  if (backend_.capturing(stream.ref_.native)) {
    throw Error("twinmem: cannot wait for earlier work on a stream while it is being captured");
  }
  return mark(stream.ref_);
}

void Streams::wait(const StreamRef& stream) {
  if (stream) {
    refuse_capture(stream.native, "a wait for a stream");
    backend_.wait_stream(stream.native);
  } else {
    wait_all();
  }
}

/// As bits.
std::uint64_t Streams::devices_with_work() const {
  return used_devices_.load() | std::uint64_t{1} << static_cast<unsigned>(current_device());
}

void Streams::wait_all() {
  Recording::refuse("a wait for all device work, as a call with no stream makes,");
  for (std::uint64_t left = devices_with_work(); left != 0; left &= left - 1)
    backend_.wait_device(std::countr_zero(left));
}

}  // namespace twinmem::detail
