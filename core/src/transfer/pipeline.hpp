#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/locks.hpp"
#include "pool/scratch.hpp"
#include "streams/streams.hpp"

namespace twinmem::detail {

/// Describes a transfer that is cut into chunks, each of which passes through a pinned buffer.
struct Chunks {
  std::size_t count;
  std::size_t chunk_bytes;  ///< It is the size of the largest chunk.
  std::size_t total_bytes;
  /// Copies a chunk between the buffer and the user's host memory.
  std::function<void(std::size_t chunk, std::byte* buffer)> on_host;
  /// Queues the copy of a chunk between the buffer and the device.
  std::function<void(std::size_t chunk, std::byte* buffer, NativeStream)> on_device;
};

/// Copies pageable memory at the speed of the bus. One core copies far more slowly than the bus, so several
/// threads each fill one pinned buffer while the device drains another.
class Pipeline {
 public:
  Pipeline(Streams& streams, ScratchAllocator& scratch, int max_threads)
      : streams_(streams), scratch_(scratch), max_threads_(static_cast<std::size_t>(max_threads)) {}
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  /// Returns the number of threads for a transfer, which includes the calling thread.
  std::size_t threads_for(std::size_t bytes) const;

  std::size_t chunk_bytes_for(std::size_t bytes) const;

  /// Runs the transfer to its end. It waits for no earlier work on any stream.
  void run(Side to, int device, const Chunks& chunks);

 private:
  class Worker;

  std::shared_ptr<StreamState> borrow_stream(int device);

  Streams& streams_;
  ScratchAllocator& scratch_;
  std::size_t max_threads_;
  Mutex<LockRank::Stream> mutex_;
  std::vector<std::shared_ptr<StreamState>> worker_streams_;  // A stream is free if no worker refers to it.
};

}  // namespace twinmem::detail
