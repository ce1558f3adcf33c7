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

/// A transfer cut into chunks, each of which passes through a pinned buffer.
struct Chunks {
  std::size_t count;
  std::size_t chunk_bytes;  ///< at most
  std::size_t total_bytes;
  /// Between the buffer and the user's host memory.
  std::function<void(std::size_t chunk, std::byte* buffer)> on_host;
  /// Between the buffer and the device.
  std::function<void(std::size_t chunk, std::byte* buffer, NativeStream)> on_device;
};

/// Moves pageable memory at link speed. One core copies far slower than the link does, so several threads
/// each fill one pinned buffer while the device drains another.
class Pipeline {
 public:
  Pipeline(Streams& streams, ScratchSource& scratch, int max_threads)
      : streams_(streams), scratch_(scratch), max_threads_(static_cast<std::size_t>(max_threads)) {}
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  /// The caller is one of them.
  std::size_t threads_for(std::size_t bytes) const;

  std::size_t chunk_bytes_for(std::size_t bytes) const;

  /// Complete on return. It is ordered after nothing.
  void run(Side to, int device, const Chunks& chunks);

 private:
  class Worker;

  std::shared_ptr<StreamState> borrow_stream(int device);

  Streams& streams_;
  ScratchSource& scratch_;
  std::size_t max_threads_;
  Mutex<LockRank::Stream> mutex_;
  std::vector<std::shared_ptr<StreamState>> worker_streams_;  // free when nobody else holds them
};

}  // namespace twinmem::detail
