#pragma once

#include <limits>

#include "harness.hpp"

namespace bench {

/// With the release threshold at its maximum, so that it keeps its memory as a pool does.
class MallocAsync {
 public:
  MallocAsync() {
    auto threshold = std::numeric_limits<std::uint64_t>::max();
    check(cudaDeviceGetDefaultMemPool(&pool_, twinmem::current_device()));
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &threshold));
  }
  MallocAsync(const MallocAsync&) = delete;
  MallocAsync& operator=(const MallocAsync&) = delete;
  ~MallocAsync() {
    cudaStreamSynchronize(stream_.native());
    cudaMemPoolTrimTo(pool_, 0);
  }

  cudaStream_t stream() const { return stream_.native(); }
  void* take(std::size_t bytes) const {
    void* memory = nullptr;
    check(cudaMallocAsync(&memory, bytes, stream_.native()));
    return memory;
  }
  void give(void* memory, std::size_t /*bytes*/) const { check(cudaFreeAsync(memory, stream_.native())); }

 private:
  twinmem::OwnedStream stream_;
  cudaMemPool_t pool_ = nullptr;
};

}  // namespace bench
