#include "transfer/pipeline.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>

namespace twinmem::detail {

/// Copies chunks on one thread, with a stream and two buffers of its own.
class Pipeline::Worker {
 public:
  Worker(Pipeline& pipeline, int device, const Chunks& chunks, std::atomic<std::size_t>& next)
      : streams_(pipeline.streams_),
        chunks_(chunks),
        next_(next),
        buffer_bytes_(round_up(std::min(chunks.total_bytes, chunks.chunk_bytes), granule_bytes)),
        stream_(pipeline.borrow_stream(device)),
        buffers_(pipeline.scratch_.pinned(std::min<std::size_t>(chunks.count, 2) * buffer_bytes_, device)) {}

  void run(Side to, bool own_thread) noexcept {
    try {
      // A new thread would otherwise give device 0 a context.
      if (own_thread) streams_.backend().devices().set_current(stream_->device());
      if (to == Side::Device) {
        upload();
      } else {
        download();
      }
      buffers_.release_idle();
    } catch (...) {
      failure_ = std::current_exception();
      next_ = chunks_.count;
    }
  }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::byte* buffer(std::size_t slot) const { return buffers_.data() + (slot * buffer_bytes_); }

  void start_copy(std::size_t chunk, std::size_t slot) {
    chunks_.on_device(chunk, buffer(slot), stream_->ref().native);
    copy_done_.at(slot).record(streams_, stream_->ref());
  }
  void wait_for_copy(std::size_t slot) { copy_done_.at(slot).wait(); }

  void upload() {
    std::size_t slot = 0;
    for (std::size_t chunk = next_++; chunk < chunks_.count; chunk = next_++, slot ^= 1U) {
      wait_for_copy(slot);
      chunks_.on_host(chunk, buffer(slot));
      start_copy(chunk, slot);
    }
    wait_for_copy(slot ^ 1U);
  }

  void download() {
    std::size_t chunk = next_++;
    if (chunk < chunks_.count) start_copy(chunk, 0);
    for (std::size_t slot = 0; chunk < chunks_.count; slot ^= 1U) {
      const std::size_t following = next_++;
      if (following < chunks_.count) start_copy(following, slot ^ 1U);
      wait_for_copy(slot);
      chunks_.on_host(chunk, buffer(slot));
      chunk = following;
    }
  }

  Streams& streams_;
  const Chunks& chunks_;
  std::atomic<std::size_t>& next_;
  std::size_t buffer_bytes_;
  std::shared_ptr<StreamState> stream_;
  ScratchMemory buffers_;
  std::array<SyncPoint, 2> copy_done_;
  std::exception_ptr failure_;
};

Pipeline::~Pipeline() {
  for (const auto& stream : worker_streams_) streams_.destroy(*stream);
}

std::size_t Pipeline::threads_for(std::size_t bytes) const {
  constexpr std::size_t worth_a_thread = 4 * mib;
  return std::clamp<std::size_t>(bytes / worth_a_thread, 1, max_threads_);
}

/// Each thread needs a few chunks for its two buffers to overlap, but large chunks take the driver's lock
/// less often.
std::size_t Pipeline::chunk_bytes_for(std::size_t bytes) const {
  return std::clamp(round_up(bytes / threads_for(bytes) / 4, mib), mib, 4 * mib);
}

std::shared_ptr<StreamState> Pipeline::borrow_stream(int device) {
  const std::scoped_lock lock(mutex_);
  for (const auto& stream : worker_streams_) {
    if (stream.use_count() == 1 && stream->device() == device) return stream;
  }
  worker_streams_.reserve(worker_streams_.size() + 1);
  return worker_streams_.emplace_back(streams_.create(device));
}

void Pipeline::run(Side to, int device, const Chunks& chunks) {
  // A runtime that is unloading copies nothing, and stale buffers must not overwrite the user's array.
  if (streams_.backend().devices().warn_if_unloading()) return;
  std::atomic<std::size_t> next = 0;
  const std::size_t threads = threads_for(chunks.total_bytes);
  std::vector<Worker> workers;
  workers.reserve(threads);
  while (workers.size() < threads) workers.emplace_back(*this, device, chunks, next);
  {
    std::vector<std::jthread> helpers;
    helpers.reserve(threads);
    try {
      for (std::size_t i = 1; i < threads; ++i) helpers.emplace_back([&, i] { workers[i].run(to, true); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads take all the chunks
    }
    workers.front().run(to, false);
  }
  for (const Worker& worker : workers) worker.rethrow_failure();
}

}  // namespace twinmem::detail
