#include "cuda/handlers/contexts.hpp"

#include <chrono>
#include <thread>

namespace twinmem::interpose::cuda {
namespace {

/// Frees in the thread's own capture mode. If that fails, it frees again in relaxed mode and returns false.
bool free_in_own_capture_mode(Address memory) {
  if (driver().free(memory) == Result::Success) return true;
  const RelaxedCaptureMode relaxed;
  driver().free(memory);
  return false;
}

}  // namespace

NativeStream Context::zeroing_stream() {
  std::call_once(stream_created_, [&] {
    if (driver().create_stream(&zeroing_stream_, non_blocking_stream) != Result::Success)
      zeroing_stream_ = nullptr;
  });
  return zeroing_stream_;
}

bool Context::wait_by_freeing(Address memory) {
  if (free_waits_ == Answer::Unknown) return test_that_free_waits(memory);
  return free_in_own_capture_mode(memory) && free_waits_ == Answer::Yes;
}

/// CUDA does not promise that `cuMemFree` waits. This function queues a host function that takes 1 ms, frees,
/// and checks that the host function has finished.
bool Context::test_that_free_waits(Address memory) {
  std::atomic<bool> has_finished = false;
  const auto sleep = [](void* flag) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    *static_cast<std::atomic<bool>*>(flag) = true;
  };
  const bool has_launched =
      driver().launch_host_function(zeroing_stream(), sleep, &has_finished) == Result::Success;
  const bool has_freed = free_in_own_capture_mode(memory);
  const bool has_waited = has_freed && has_finished;
  if (has_launched && has_freed) free_waits_ = has_waited ? Answer::Yes : Answer::No;
  const RelaxedCaptureMode relaxed;
  driver().synchronize_stream(zeroing_stream());
  return has_waited;
}

std::shared_ptr<Context> Contexts::current() {
  ContextHandle handle = nullptr;
  std::uint64_t id = 0;
  if (driver().current_context(&handle) != Result::Success || handle == nullptr ||
      driver().context_id(handle, &id) != Result::Success)
    return nullptr;
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Context>& context = entries_[handle].context;
  count_ = entries_.size();
  if (context == nullptr || context->id() != id) context = std::make_shared<Context>(handle, id);
  return context;
}

void Contexts::add(ContextHandle handle, std::optional<int> primary_of) {
  const std::scoped_lock lock(mutex_);
  entries_[handle].primary_of = primary_of;
  count_ = entries_.size();
}

void Contexts::remove(ContextHandle handle) {
  const std::scoped_lock lock(mutex_);
  entries_.erase(handle);
  count_ = entries_.size();
}

void Contexts::remove_primary_of(int device) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return entry.second.primary_of == device; });
  count_ = entries_.size();
}

}  // namespace twinmem::interpose::cuda
