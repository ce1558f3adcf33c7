#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "base/locks.hpp"
#include "pool/scratch.hpp"
#include "streams/streams.hpp"
#include "transfer/chunks.hpp"

namespace twinmem::detail {

/// Runs a transfer in chunks on twinmem's own streams, with buffers from its pools.
class Pipeline {
 public:
  Pipeline(Streams& streams, ScratchAllocator& scratch, int max_threads)
      : streams_(streams), scratch_(scratch), max_threads_(max_threads) {}
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  int max_threads() const { return max_threads_; }
  std::size_t threads_for(std::size_t bytes) const { return threads_for_transfer(bytes, max_threads_); }
  std::size_t chunk_bytes_for(std::size_t bytes) const {
    return chunk_bytes_for_transfer(bytes, max_threads_);
  }

  /// Runs the transfer to its end. It waits for no earlier work on any stream.
  void run(Side to, int device, const Chunks& chunks);

 private:
  class PooledBuffers;

  std::shared_ptr<StreamState> borrow_stream(int device);

  Streams& streams_;
  ScratchAllocator& scratch_;
  int max_threads_;
  Mutex<LockRank::Stream> mutex_;
  std::vector<std::shared_ptr<StreamState>> worker_streams_;  // A stream is free if no worker refers to it.
};

}  // namespace twinmem::detail
