#include "cuda/handlers/staging_buffers.hpp"

#include <array>

#include <twinmem/error.hpp>

namespace twinmem::interpose::cuda {
namespace {

class BuffersInContext final : public detail::StagingBuffers {
 public:
  explicit BuffersInContext(ContextHandle context) : context_(context) {}

  /// Returns false if the driver has no room.
  bool create() {
    constexpr unsigned without_timing = 2;  // This is CU_EVENT_DISABLE_TIMING.
    // The memory comes last, so that a failure leaves none allocated.
    return driver().create_stream(&stream_, non_blocking_stream) == Result::Success &&
           driver().create_event(&events_.front(), without_timing) == Result::Success &&
           driver().create_event(&events_.back(), without_timing) == Result::Success &&
           driver().allocate_pinned(&memory_, 2 * detail::max_chunk_bytes, 0) == Result::Success;
  }

  void start_thread() override {
    throw_if_failed(driver().set_current_context(context_));
    relax_capture_mode();
  }
  NativeStream stream() const override { return stream_; }
  std::byte* buffer(std::size_t slot) const override {
    return static_cast<std::byte*>(memory_) + (slot * detail::max_chunk_bytes);
  }
  void record_event(std::size_t slot) override {
    throw_if_failed(driver().record_event(events_.at(slot), stream_));
  }
  void wait_for_event(std::size_t slot) override {
    throw_if_failed(driver().synchronize_event(events_.at(slot)));
  }

 private:
  ContextHandle context_;
  void* memory_ = nullptr;
  NativeStream stream_ = nullptr;
  std::array<EventHandle, 2> events_ = {};
};

}  // namespace

StagingBufferPool::List StagingBufferPool::take(std::size_t threads) {
  List taken;
  {
    const std::scoped_lock lock(mutex_);
    while (taken.size() < threads && !idle_.empty()) taken.splice(taken.end(), idle_, idle_.begin());
  }
  while (taken.size() < threads) {
    auto buffers = std::make_unique<BuffersInContext>(context_);
    if (!buffers->create()) break;
    taken.push_back(std::move(buffers));
  }
  return taken;
}

void StagingBufferPool::give_back(List buffers) {
  const std::scoped_lock lock(mutex_);
  idle_.splice(idle_.begin(), buffers);
}

void throw_if_failed(Result result) {
  if (result != Result::Success) throw Error("twinmem: a call of the CUDA driver failed");
}

}  // namespace twinmem::interpose::cuda
