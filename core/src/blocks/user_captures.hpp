#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <thread>

#include "pool/graph_memory.hpp"

namespace twinmem::detail {

/// Lists the CUDA captures that a program has begun itself, and in which it has allocated or released a
/// block. The driver reports the end of each one's graph. All calls but `collect_ended_graphs` need the
/// allocator's lock.
class UserCaptures {
 public:
  struct Capture {
    std::uint64_t id = 0;
    std::shared_ptr<GraphMemory> memory;
    std::weak_ptr<void> graph;  ///< It expires when the graph, its copies and their launches have ended.
    /// This stream of twinmem's has joined the capture, and is queried to learn when the capture has ended.
    /// The program may have destroyed its own stream by then.
    NativeStream stream = nullptr;
    std::set<std::thread::id> threads;  ///< These have allocated or released in the capture.
    std::optional<Recording::CaptureOpen> capture_open;
  };

  UserCaptures(Streams& streams, PoolDirectory& pools, Reclaimer& reclaimer)
      : streams_(streams), pools_(pools), reclaimer_(reclaimer) {}

  /// Returns the capture that a stream is in, or null. This thread counts as taking part in it from now on.
  Capture* of_stream(NativeStream stream);
  /// Returns the open capture in which this thread takes part, or null.
  Capture* of_this_thread();

  /// Notes which captures have ended.
  void poll();
  /// Gives the memory of the graphs that have ended to the pools. It takes the allocator's lock itself.
  void collect_ended_graphs() noexcept {
    if (graph_ended_.load(std::memory_order_acquire)) [[unlikely]] {
      collect();
    }
  }

 private:
  void collect() noexcept;
  Capture& add(std::uint64_t id, NativeStream stream);
  void close(std::list<Capture>::iterator capture) noexcept;

  Streams& streams_;
  PoolDirectory& pools_;
  Reclaimer& reclaimer_;
  std::list<Capture> open_;
  std::list<Capture> closed_;
  std::atomic<bool> graph_ended_ = false;
};

}  // namespace twinmem::detail
