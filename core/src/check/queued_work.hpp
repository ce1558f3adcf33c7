#pragma once

#include <atomic>
#include <chrono>

#include "streams/streams.hpp"

namespace twinmem::detail {

/// Lets queued kernels finish before check mode checks a read of the host's. A program that forgets a
/// blocking download also forgets its wait, and would otherwise read before the kernel has changed anything.
/// The class is thread-safe.
class QueuedWork {
 public:
  explicit QueuedWork(Streams& streams) : streams_(streams) {}

  /// Waits for the default stream, and for the streams that twinmem owns or has borrowed. Their work may be
  /// waiting for this thread, so the call gives up after 2 s, and each timeout halves that limit.
  void wait_briefly() noexcept;

  /// Counts the downloads on streams. While there are any, `wait_briefly` does nothing, since it would hide a
  /// missing wait for them.
  std::atomic<int>& pending_downloads() { return pending_downloads_; }

 private:
  using Deadline = std::chrono::steady_clock::time_point;

  bool wait_until(StreamState* known, Deadline deadline) const;

  Streams& streams_;
  std::atomic<int> pending_downloads_ = 0;
  std::atomic<std::chrono::microseconds> timeout_ = std::chrono::microseconds(std::chrono::seconds(2));
};

}  // namespace twinmem::detail
