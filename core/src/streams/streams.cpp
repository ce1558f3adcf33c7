#include "streams/streams.hpp"

#include <fmt/core.h>

#include <bit>

#include <twinmem/error.hpp>

#include "streams/call_timer.hpp"

namespace twinmem::detail {

Streams::~Streams() {
  for (const auto& of_device : internal_) {
    for (const auto& stream : of_device) {
      if (stream) destroy(*stream);
    }
  }
}

void Streams::refuse_capture(NativeStream stream, std::string_view operation) const {
  Recording::refuse(operation);
  if (stream != nullptr && backend_.streams().is_capturing(stream)) [[unlikely]] {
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

std::shared_ptr<StreamState> Streams::add_known(std::shared_ptr<StreamState> stream) {
  const std::scoped_lock lock(known_mutex_);
  if (known_.size() == known_.capacity())
    std::erase_if(known_, [](const auto& known) { return known.expired(); });
  known_.push_back(stream);
  return stream;
}

std::vector<std::shared_ptr<StreamState>> Streams::known_streams() {
  std::vector<std::shared_ptr<StreamState>> live;
  const std::scoped_lock lock(known_mutex_);
  live.reserve(known_.size());
  for (const auto& known : known_) {
    if (auto stream = known.lock()) live.push_back(std::move(stream));
  }
  return live;
}

std::shared_ptr<StreamState> Streams::create(int device) {
  NativeStream native = backend_.streams().create(device);
  note_used(device);
  try {
    return add_known(std::make_shared<StreamState>(native, backend_.streams().id_of(native), device, false));
  } catch (...) {
    backend_.streams().destroy(native);
    throw;
  }
}

void Streams::destroy(StreamState& stream) noexcept {
  const std::scoped_lock lock(stream.mutex_);
  stream.open_ = false;
  backend_.streams().destroy(stream.ref_.native);
}

std::shared_ptr<StreamState> Streams::borrow(NativeStream native) {
  if (reinterpret_cast<std::uintptr_t>(native) <= per_thread_handle) return nullptr;
  refuse_capture(native, "borrowing a stream");
  const int device = device_of({.native = native});
  auto stream = std::make_shared<StreamState>(native, backend_.streams().id_of(native), device, true);
  note_used(device);
  return add_known(std::move(stream));
}

void Streams::end_borrow(StreamState& stream) noexcept {
  const std::scoped_lock lock(stream.mutex_);
  stream.open_ = false;
  stream.end_ = SyncPoint::after_all_work(*this);
  try {
    if (!backend_.streams().is_capturing(stream.ref_.native)) stream.end_.record(*this, stream.ref_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a wait for the device takes its place
  }
}

const StreamRef& Streams::internal(InternalStream purpose, int device) {
  const std::scoped_lock lock(mutex_);
  auto& stream = internal_.at(static_cast<std::size_t>(device)).at(static_cast<std::size_t>(purpose));
  if (!stream) stream = create(device);
  return stream->ref();
}

void Streams::wait(const StreamRef& stream) {
  if (stream) {
    refuse_capture(stream.native, "a wait for a stream");
    const TimedWait timed;
    backend_.streams().synchronize(stream.native);
  } else {
    wait_all();
  }
}

void Streams::wait_all() {
  Recording::refuse("a wait for all device work, as a call with no stream makes,");
  const std::uint64_t current = std::uint64_t{1} << static_cast<unsigned>(current_device());
  const TimedWait timed;
  for (std::uint64_t left = used_devices_.load() | current; left != 0; left &= left - 1)
    backend_.streams().synchronize_device(std::countr_zero(left));
}

}  // namespace twinmem::detail
