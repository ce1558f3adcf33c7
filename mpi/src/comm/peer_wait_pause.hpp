// Freeing device memory waits for every stream, so it must not happen while a stream waits for a peer. This
// file keeps one thread from queueing such a wait after another thread has found none and has begun to free.
#pragma once

#include <atomic>
#include <thread>

namespace twinmem::mpi::detail {

/// A thread makes this object before it asks whether any stream waits for a peer, and keeps it while it
/// frees.
class PeerWaitPause {
 public:
  PeerWaitPause() noexcept { ++pauses; }
  PeerWaitPause(const PeerWaitPause&) = delete;
  PeerWaitPause& operator=(const PeerWaitPause&) = delete;
  ~PeerWaitPause() { --pauses; }

  /// A thread calls this after it has recorded that a stream will wait for a peer, and before it queues that
  /// wait. A thread that is about to free then either sees the record, or finishes first.
  static void wait_until_over() noexcept {
    while (pauses != 0) std::this_thread::yield();
  }

 private:
  static inline constinit std::atomic<int> pauses = 0;
};

}  // namespace twinmem::mpi::detail
