#include "check/queued_work.hpp"

#include <thread>

#include "base/process.hpp"
#include "base/scope_exit.hpp"

namespace twinmem::detail {

/// With no stream, it waits for the legacy default stream.
bool QueuedWork::wait_until(StreamState* known, Deadline deadline) const {
  Backend& backend = streams_.backend();
  auto* stream = reinterpret_cast<NativeStream>(legacy_handle);  // NOLINT(performance-no-int-to-ptr)
  if (known != nullptr) stream = known->ref().native;
  NativeEvent event = nullptr;
  const ScopeExit destroy([&] {
    if (event != nullptr) backend.events().destroy(event);
  });
  const auto is_busy = [&] {
    // A query would invalidate a capture.
    if (backend.streams().is_capturing(stream) || backend.streams().is_idle(stream)) return false;
    if (!backend.traits().simulated) return true;
    // A simulated stream runs, on a thread of its own, only while an event of it is being queried.
    if (event == nullptr) {
      event = backend.events().create(backend.streams().device_of(stream));
      backend.events().record(event, stream);
    }
    return !backend.events().query(event);
  };
  const CriticalSection own_queries;  // The driver's hooks do not take these for the program's.
  while (known != nullptr ? known->if_open(is_busy) : is_busy()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

void QueuedWork::wait_briefly() noexcept try {
  if (pending_downloads_ != 0 || CriticalSection::on_this_thread() || unusable_after_fork()) return;
  const Deadline deadline = std::chrono::steady_clock::now() + timeout_.load();
  bool finished = true;
  for (const std::shared_ptr<StreamState>& stream : streams_.known_streams())
    finished = finished && wait_until(stream.get(), deadline);
  if (!finished || !wait_until(nullptr, deadline)) timeout_ = timeout_.load() / 2;
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  // CUDA refuses a query of the default stream while a blocking stream is being captured.
}

}  // namespace twinmem::detail
