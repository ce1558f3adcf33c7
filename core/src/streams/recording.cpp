#include "streams/recording.hpp"

#include <fmt/format.h>

#include <twinmem/error.hpp>

#include "base/sizes.hpp"

namespace twinmem::detail {
namespace {

thread_local Recording* threads_recording = nullptr;

}  // namespace

constinit std::atomic<int> Recording::open_captures = 0;

Recording::Recording(Parts& parts, GraphCapture& capture, Streams& streams, const StreamRef& origin,
                     int device, const void* frame)
    : parts_(parts), capture_(capture), streams_(streams, capture, origin), device_(device), frame_(frame) {
  threads_recording = this;
}

Recording::~Recording() { threads_recording = nullptr; }

[[gnu::noinline]] Recording* Recording::on_this_thread() noexcept { return threads_recording; }

Recording* Recording::exchange(Recording* next) noexcept { return std::exchange(threads_recording, next); }

[[gnu::cold, gnu::noinline]] void Recording::throw_not_replayable(std::string_view operation) {
  throw Error(fmt::format(
      "twinmem: {} cannot be captured in a Graph, which could not replay it; do it outside the graph's work",
      operation));
}

void Recording::refuse_local(std::string_view operation, const void* address) const {
  // The stack grows downwards.
  if (address_of(address) < address_of(__builtin_frame_address(0)) ||
      address_of(address) >= address_of(frame_))
    return;
  throw Error(fmt::format(
      "twinmem: {} in a Graph names a local variable of the graph's work, which is gone before any "
      "launch; declare it outside the work",
      operation));
}

std::shared_ptr<GraphPart>& Recording::slot(const void* key) {
  if (const auto found = positions_.find(key); found != positions_.end()) return parts_[found->second].second;
  parts_.emplace_back(key, nullptr);
  positions_.emplace(key, parts_.size() - 1);
  return parts_.back().second;
}

void Recording::invalidate(std::string_view reason) noexcept {
  if (std::exchange(invalidated_, true)) return;
  try {
    reason_ = reason;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the error then gives no reason
  }
}

void Recording::throw_if_invalidated() const {
  if (invalidated_) throw Error(fmt::format("twinmem: the work of a Graph cannot be replayed: {}", reason_));
}

}  // namespace twinmem::detail
