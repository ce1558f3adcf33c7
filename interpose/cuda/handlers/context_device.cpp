#include "cuda/handlers/context_device.hpp"

#include <new>
#include <utility>

#include "cuda/handlers/staging_buffers.hpp"

namespace twinmem::interpose::cuda {
namespace {

/// The timer uses its events only while their context is current, which shows that they still exist.
class TimerInContext final : public detail::StreamTimer {
 public:
  TimerInContext(std::weak_ptr<const std::uint64_t> context_id, NativeStream stream)
      : context_id_(std::move(context_id)), stream_(stream) {
    const RelaxedCaptureMode relaxed;
    works_ = driver().create_event(&begin_, 0) == Result::Success &&
             driver().create_event(&end_, 0) == Result::Success &&
             driver().record_event(begin_, stream) == Result::Success;
  }
  TimerInContext(const TimerInContext&) = delete;
  TimerInContext& operator=(const TimerInContext&) = delete;
  ~TimerInContext() override {
    if (!context_is_current()) return;
    const RelaxedCaptureMode relaxed;
    for (EventHandle event : {begin_, end_}) {
      if (event != nullptr) driver().destroy_event(event);
    }
  }

  void stop() noexcept override {
    works_ = works_ && driver().record_event(end_, stream_) == Result::Success;
  }
  std::optional<double> seconds() const noexcept override {
    if (!works_ || context_id_.expired()) return 0;
    if (!context_is_current()) return std::nullopt;
    const RelaxedCaptureMode relaxed;
    float milliseconds = 0;
    const Result result = driver().elapsed_time(&milliseconds, begin_, end_);
    if (result == Result::NotReady) return std::nullopt;
    return result == Result::Success ? static_cast<double>(milliseconds) / 1000 : 0;
  }

 private:
  bool context_is_current() const noexcept {
    const std::shared_ptr<const std::uint64_t> own = context_id_.lock();
    ContextHandle current = nullptr;
    std::uint64_t id = 0;
    return own && driver().current_context(&current) == Result::Success && current != nullptr &&
           driver().context_id(current, &id) == Result::Success && id == *own;
  }

  std::weak_ptr<const std::uint64_t> context_id_;
  NativeStream stream_;
  EventHandle begin_ = nullptr;
  EventHandle end_ = nullptr;
  bool works_ = false;
};

}  // namespace

std::unique_ptr<detail::StreamTimer> ContextDevice::start_timer(NativeStream stream) noexcept {
  return std::unique_ptr<detail::StreamTimer>(new (std::nothrow) TimerInContext(context_id_, stream));
}

NativeStream ContextDevice::own_stream() {
  std::call_once(stream_created_, [&] {
    if (driver().create_stream(&stream_, non_blocking_stream) != Result::Success) stream_ = nullptr;
  });
  if (stream_ == nullptr) throw Error("twinmem: the driver would not create a stream");
  return stream_;
}

void ContextDevice::synchronize(NativeStream stream) {
  const RelaxedCaptureMode relaxed;
  throw_if_failed(driver().synchronize_stream(stream));
}

std::byte* ContextDevice::allocate(Side side, std::size_t bytes) {
  const RelaxedCaptureMode relaxed;
  void* pinned = nullptr;
  if (side == Side::Host)
    return driver().allocate_pinned(&pinned, bytes, 0) == Result::Success ? static_cast<std::byte*>(pinned)
                                                                          : nullptr;
  Address memory = 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return driver().allocate(&memory, bytes) == Result::Success ? reinterpret_cast<std::byte*>(memory)
                                                              : nullptr;
}

void ContextDevice::free_device_memory(std::byte* memory, std::size_t /*bytes*/) noexcept {
  const RelaxedCaptureMode relaxed;
  driver().free(detail::address_of(memory));
}

detail::StreamId ContextDevice::id_of(NativeStream stream) {
  std::uint64_t id = 0;
  throw_if_failed(driver().stream_id(stream, &id));
  return id;
}

void ContextDevice::copy(const detail::Copy& copy, NativeStream stream) {
  throw_if_failed(driver().copy(copy.to, copy.from, copy.bytes, stream));
}

void ContextDevice::enqueue(NativeStream stream, std::function<void()> host_work) {
  using Work = std::function<void()>;
  auto work = std::make_unique<Work>(std::move(host_work));
  const auto run = [](void* data) { (*std::unique_ptr<Work>(static_cast<Work*>(data)))(); };
  throw_if_failed(driver().launch_host_function(stream, run, work.get()));
  work.release();  // NOLINT(bugprone-unused-return-value): the host function owns it now
}

}  // namespace twinmem::interpose::cuda
