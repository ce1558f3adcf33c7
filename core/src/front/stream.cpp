#include <twinmem/error.hpp>
#include <twinmem/stream.hpp>

#include <utility>

#include "base/process.hpp"
#include "base/warnings.hpp"
#include "front/host_call.hpp"
#include "front/runtime.hpp"

namespace twinmem {

void Stream::wait() const { detail::runtime().streams.wait_for_results({.native = native_}); }

void Stream::enqueue(std::function<void()> host_work) const {
  if (!host_work) throw Error("twinmem: enqueue was given an empty function");
  detail::Runtime& runtime = detail::runtime();
  if (native_ == nullptr) {
    runtime.streams.wait_for_results({});
    runtime.diagnostics.run_host_work(host_work);
    return;
  }
  if (detail::Recording* const recording = detail::Recording::current()) {
    return enqueue_in_graph(*recording, runtime.streams.resolve_capturable(*this, "enqueue").native,
                            std::move(host_work));
  }
  // Anyone else's graph would run it again after it has been destroyed.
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

OwnedStream::OwnedStream()
    : state_(detail::runtime().streams.create(detail::runtime().streams.current_device())) {
  handle_.native_ = state_->ref().native;
  handle_.state_ = state_.get();
}

OwnedStream::OwnedStream(OwnedStream&& other) noexcept
    : state_(std::move(other.state_)), handle_(std::exchange(other.handle_, {})) {}

OwnedStream& OwnedStream::operator=(OwnedStream&& other) noexcept {
  if (this == &other) return *this;
  close();
  state_ = std::move(other.state_);
  handle_ = std::exchange(other.handle_, {});
  return *this;
}

OwnedStream::~OwnedStream() { close(); }

void OwnedStream::close() noexcept {
  if (!state_ || detail::lost_in_fork()) return;
  detail::Runtime& runtime = *detail::running();
  constexpr std::string_view context = "waiting for an OwnedStream at its end";
  const detail::Recording::Pause pause;
  const auto wait = [&] {
    // One that has joined a capture cannot be waited for, though it may have work from before.
    runtime.streams.wait(runtime.backend->streams().is_capturing(handle_.native_) ? detail::StreamRef{}
                                                                                  : state_->ref());
  };
  if (!detail::or_warn(context, wait)) {
    detail::or_warn(context, [&] { runtime.streams.wait_all(); });
  }
  runtime.streams.failures().end_stream(state_->ref().id);
  runtime.blocks.drop_cache_of(*state_);
  runtime.pools.remove_stream(state_->ref().id);
  runtime.streams.destroy(*state_);
  state_.reset();
}

BorrowedStream::BorrowedStream(CUstream_st* native) : state_(detail::runtime().streams.borrow(native)) {
  handle_.native_ = native;
  handle_.state_ = state_.get();
}

BorrowedStream::BorrowedStream(BorrowedStream&& other) noexcept
    : state_(std::move(other.state_)), handle_(std::exchange(other.handle_, {})) {}

BorrowedStream& BorrowedStream::operator=(BorrowedStream&& other) noexcept {
  if (this == &other) return *this;
  close();
  state_ = std::move(other.state_);
  handle_ = std::exchange(other.handle_, {});
  return *this;
}

BorrowedStream::~BorrowedStream() { close(); }

void BorrowedStream::close() noexcept {
  if (!state_ || detail::lost_in_fork()) return;
  detail::Runtime& runtime = *detail::running();
  runtime.blocks.drop_cache_of(*state_);
  runtime.streams.end_borrow(*state_);
  state_.reset();
}

}  // namespace twinmem
