#include "cuda/stamps.hpp"

#include <utility>

namespace twinmem::detail::cuda {

struct DestroyEvent {
  void operator()(cudaEvent_t event) const {
    succeeds([&] { return cudaEventDestroy(event); });
  }
};
using TimedEvent = std::unique_ptr<CUevent_st, DestroyEvent>;

TimedEvent recorded_on(cudaStream_t stream) {
  cudaEvent_t made = nullptr;
  check("cudaEventCreateWithFlags", [&] { return cudaEventCreateWithFlags(&made, 0); });
  TimedEvent event(made);
  check("cudaEventRecord", [&] { return cudaEventRecord(made, stream); });
  return event;
}

struct Stamps::Anchor {
  TimedEvent event;
  Clock::time_point time;
};

class Stamps::EventStamp final : public Stamp {
 public:
  EventStamp(std::shared_ptr<const Anchor> anchor, cudaStream_t stream)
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

std::unique_ptr<Stamp> Stamps::take(cudaStream_t stream, int device) {
  const std::scoped_lock lock(mutex_);
  auto& anchor = anchors_.at(static_cast<std::size_t>(device));
  if (!anchor || Clock::now() - anchor->time > std::chrono::seconds(1)) {
    cudaStream_t& idle = streams_.at(static_cast<std::size_t>(device));
    if (idle == nullptr)
      check("cudaStreamCreateWithFlags",
            [&] { return cudaStreamCreateWithFlags(&idle, cudaStreamNonBlocking); });
    TimedEvent event = recorded_on(idle);
    check("cudaEventSynchronize", [&] { return cudaEventSynchronize(event.get()); });
    anchor = std::make_shared<const Anchor>(Anchor{std::move(event), Clock::now()});
  }
  return std::make_unique<EventStamp>(anchor, stream);
}

}  // namespace twinmem::detail::cuda
