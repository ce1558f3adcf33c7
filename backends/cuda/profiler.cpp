#include <nvtx3/nvToolsExt.h>

#include <array>
#include <mutex>
#include <utility>

#include "base/locks.hpp"
#include "cuda/calls.hpp"
#include "cuda/parts.hpp"

namespace twinmem::detail::cuda {
namespace {

struct DestroyEvent {
  void operator()(cudaEvent_t event) const {
    succeeds([&] { return cudaEventDestroy(event); });
  }
};
using TimedEvent = std::unique_ptr<CUevent_st, DestroyEvent>;

TimedEvent timed_event() {
  cudaEvent_t made = nullptr;
  check("cudaEventCreateWithFlags", [&] { return cudaEventCreateWithFlags(&made, 0); });
  return TimedEvent(made);
}

TimedEvent recorded_on(cudaStream_t stream) {
  TimedEvent event = timed_event();
  check("cudaEventRecord", [&] { return cudaEventRecord(event.get(), stream); });
  return event;
}

/// An event whose time the host has seen. CUDA gives only the time between two events, as a float, so each
/// timestamp is measured from a recent anchor.
struct Anchor {
  TimedEvent event;
  Clock::time_point time;
};

class CudaTimestamp final : public Timestamp {
 public:
  CudaTimestamp(std::shared_ptr<const Anchor> anchor, cudaStream_t stream)
      : anchor_(std::move(anchor)), event_(recorded_on(stream)) {}

  std::optional<Clock::time_point> time() const override {
    float milliseconds = 0;
    if (!succeeds([&] { return cudaEventElapsedTime(&milliseconds, anchor_->event.get(), event_.get()); }))
      return std::nullopt;
    return anchor_->time + std::chrono::duration_cast<Clock::duration>(
                               std::chrono::duration<double, std::milli>(milliseconds));
  }

 private:
  std::shared_ptr<const Anchor> anchor_;
  TimedEvent event_;
};

class CudaStreamTimer final : public StreamTimer {
 public:
  /// The stream's device must be current. Both events are made first, so that the time includes neither.
  explicit CudaStreamTimer(cudaStream_t stream)
      : stream_(stream), end_(timed_event()), begin_(recorded_on(stream)) {}

  void stop() noexcept override {
    has_stopped_ = succeeds([&] { return cudaEventRecord(end_.get(), stream_); });
  }
  std::optional<double> seconds() const noexcept override {
    float milliseconds = 0;
    cudaError_t status = cudaErrorUnknown;
    if (has_stopped_)
      succeeds([&] { return status = cudaEventElapsedTime(&milliseconds, begin_.get(), end_.get()); });
    if (status == cudaErrorNotReady) return std::nullopt;
    return status == cudaSuccess ? static_cast<double>(milliseconds) / 1000 : 0;
  }

 private:
  cudaStream_t stream_;
  TimedEvent end_;
  TimedEvent begin_;
  bool has_stopped_ = false;
};

class CudaProfiler final : public ProfilerApi {
 public:
  std::unique_ptr<Timestamp> record_timestamp(NativeStream stream) override {
    const int device = device_of_stream(stream);
    const OnDevice scope(device);
    const std::scoped_lock lock(mutex_);
    auto& anchor = anchors_.at(static_cast<std::size_t>(device));
    if (!anchor || Clock::now() - anchor->time > std::chrono::seconds(1)) {
      cudaStream_t& idle = idle_streams_.at(static_cast<std::size_t>(device));
      if (idle == nullptr)
        check("cudaStreamCreateWithFlags",
              [&] { return cudaStreamCreateWithFlags(&idle, cudaStreamNonBlocking); });
      TimedEvent event = recorded_on(idle);
      check("cudaEventSynchronize", [&] { return cudaEventSynchronize(event.get()); });
      anchor = std::make_shared<const Anchor>(Anchor{std::move(event), Clock::now()});
    }
    return std::make_unique<CudaTimestamp>(anchor, stream);
  }
  std::unique_ptr<StreamTimer> start_timer(NativeStream stream) noexcept override try {
    const OnDevice scope(device_of_stream(stream));
    return std::make_unique<CudaStreamTimer>(stream);
  } catch (const std::exception&) {
    return nullptr;
  }
  void push_range(const std::string& name) noexcept override { nvtxRangePushA(name.c_str()); }
  void pop_range() noexcept override { nvtxRangePop(); }

 private:
  Mutex<LockRank::Driver> mutex_;
  std::array<std::shared_ptr<const Anchor>, max_devices> anchors_;
  std::array<cudaStream_t, max_devices> idle_streams_ = {};
};

}  // namespace

std::unique_ptr<ProfilerApi> make_profiler() { return std::make_unique<CudaProfiler>(); }

}  // namespace twinmem::detail::cuda
