#pragma once

#include "comm/calls.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

/// A small packing kernel raises this flag in pinned memory when it ends. The host sees the flag about 2 µs
/// sooner than `cudaStreamSynchronize` returns.
class PackedFlag {
 public:
  explicit PackedFlag(int device)
      : flag_(runtime().scratch.pinned(sizeof(Flag), device)),
        counter_(upload_to_scratch(std::vector<std::byte>(sizeof(std::uint32_t)), device)) {
    write_flag(flag(), value_);
  }

  /// Returns the flag for the next launch.
  CompletionFlag next() {
    return {{StreamMemOp::Kind::Set, &flag(), ++value_}, reinterpret_cast<std::uint32_t*>(counter_.data())};
  }

  /// Waits for that launch, which is the last work on `stream`. A long wait is left to CUDA, which
  /// reports a fault of the device and may let the thread sleep.
  void wait(const StreamRef& stream) const {
    constexpr std::chrono::microseconds longest_spin{50};
    for (const Clock::time_point deadline = Clock::now() + longest_spin; read_flag(flag()) != value_;) {
      if (Clock::now() > deadline) return runtime().streams.wait(stream);
    }
  }

  /// Frees the memory, which no stream uses any more.
  void release_idle() noexcept {
    flag_.release_idle();
    counter_.release_idle();
  }

 private:
  Flag& flag() const { return *reinterpret_cast<Flag*>(flag_.data()); }

  ScratchMemory flag_;
  ScratchMemory counter_;
  Flag value_ = 0;
};

}  // namespace twinmem::mpi::detail
