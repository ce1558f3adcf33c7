#include <twinmem/error.hpp>
#include <twinmem/stream.hpp>

#include <utility>

#include "base/process.hpp"
#include "base/protection_bypass.hpp"
#include "base/warnings.hpp"
#include "front/host_call.hpp"
#include "front/runtime.hpp"

namespace twinmem {
namespace {

void wait_before_destroying(detail::Streams& streams, const detail::StreamRef& stream) noexcept {
  constexpr std::string_view context = "waiting for an OwnedStream at its end";
  // A stream that has joined a capture cannot be waited for, although it may have work from before.
  const auto wait = [&] { streams.wait(streams.capturing(stream.native) ? detail::StreamRef{} : stream); };
  if (!detail::or_warn(context, wait)) detail::or_warn(context, [&] { streams.wait_all(); });
  streams.failures().end_stream(stream.id);
}

}  // namespace

void Stream::wait() const {
  detail::Runtime& runtime = detail::runtime();
  const detail::CallSiteScope call_site(runtime.diagnostics, {});
  runtime.streams.wait_for_results({.native = native_});
}

void Stream::enqueue(std::function<void()> host_work) const {
  if (!host_work) throw Error("twinmem: enqueue was given an empty function");
  detail::Runtime& runtime = detail::runtime();
  detail::protect_checked_blocks();
  if (native_ == nullptr) {
    wait();
    runtime.diagnostics.run_host_work(host_work);
    return;
  }
  if (detail::Recording* const recording = detail::Recording::current()) {
    return enqueue_in_graph(*recording, runtime.streams.resolve_capturable(*this, "enqueue").native,
                            std::move(host_work));
  }
  // A graph of the program's own would run the function again after it has been destroyed.
  const detail::StreamRef stream = runtime.streams.resolve_uncaptured(*this, "enqueue");
  runtime.streams.note_used(runtime.streams.device_of(stream));
  std::atomic<std::size_t>& pending = runtime.streams.pending_host_work();
  ++pending;
  try {
    runtime.backend->streams().enqueue(
        native_, [&pending, work = detail::as_host_function(runtime, std::move(host_work), stream.id)] {
          work();
          --pending;
        });
  } catch (...) {
    --pending;
    throw;
  }
}

StreamBase::StreamBase(std::shared_ptr<detail::StreamState> state, CUstream_st* native)
    : state_(std::move(state)) {
  handle_.native_ = state_ ? state_->ref().native : native;
  handle_.state_ = state_.get();
}

StreamBase::StreamBase(StreamBase&& other) noexcept
    : state_(std::move(other.state_)), handle_(std::exchange(other.handle_, {})) {}

StreamBase& StreamBase::operator=(StreamBase&& other) noexcept {
  if (this == &other) return *this;
  close();
  state_ = std::move(other.state_);
  handle_ = std::exchange(other.handle_, {});
  return *this;
}

StreamBase::~StreamBase() { close(); }

void StreamBase::close() noexcept {
  if (!state_ || detail::unusable_after_fork()) return;
  detail::Runtime& runtime = *detail::running();
  const detail::Recording::Pause pause;
  if (state_->is_borrowed()) {
    runtime.blocks.drop_cache_of(*state_);
    runtime.streams.end_borrow(*state_);
  } else {
    const detail::CallSiteScope call_site(runtime.diagnostics, {});
    wait_before_destroying(runtime.streams, state_->ref());
    runtime.blocks.drop_cache_of(*state_);
    runtime.pools.remove_stream(state_->ref().id);
    runtime.streams.destroy(*state_);
  }
  state_.reset();
}

OwnedStream::OwnedStream()
    : StreamBase(detail::runtime().streams.create(detail::runtime().streams.current_device())) {}

BorrowedStream::BorrowedStream(CUstream_st* native)
    : StreamBase(detail::runtime().streams.borrow(native), native) {}

}  // namespace twinmem
