#include "transfer/pipeline.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>

namespace twinmem::detail {

/// One thread's stream and pair of buffers.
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
  std::byte* buffer(std::size_t turn) const { return buffers_.data() + (turn * buffer_bytes_); }

  void start(std::size_t chunk, std::size_t turn) {
    chunks_.on_device(chunk, buffer(turn), stream_->ref().native);
    passed_.at(turn).record(streams_, stream_->ref());
  }
  void await(std::size_t turn) { passed_.at(turn).wait(); }

  void upload() {
    std::size_t turn = 0;
    for (std::size_t chunk = next_++; chunk < chunks_.count; chunk = next_++, turn ^= 1U) {
      await(turn);
      chunks_.on_host(chunk, buffer(turn));
      start(chunk, turn);
    }
    await(turn ^ 1U);
  }

  void download() {
    std::size_t chunk = next_++;
    if (chunk < chunks_.count) start(chunk, 0);
    for (std::size_t turn = 0; chunk < chunks_.count; turn ^= 1U) {
      const std::size_t following = next_++;
      if (following < chunks_.count) start(following, turn ^ 1U);
      await(turn);
      chunks_.on_host(chunk, buffer(turn));
      chunk = following;
    }
  }

  Streams& streams_;
  const Chunks& chunks_;
  std::atomic<std::size_t>& next_;
  std::size_t buffer_bytes_;
  std::shared_ptr<StreamState> stream_;
  Scratch buffers_;
  std::array<SyncPoint, 2> passed_;
  std::exception_ptr failure_;
};

Pipeline::~Pipeline() {
  for (const auto& stream : worker_streams_) streams_.destroy(*stream);
}

std::size_t Pipeline::threads_for(std::size_t bytes) const {
  constexpr std::size_t worth_a_thread = 4 * mib;
  return std::clamp<std::size_t>(bytes / worth_a_thread, 1, max_threads_);
}

/// Each thread needs a few chunks for its two buffers to overlap, and large ones spare the driver's lock.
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
  if (streams_.backend().devices().warn_if_unloading())
    return;  // or old buffers would be copied over the user's array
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
