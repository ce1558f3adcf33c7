#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "base/locks.hpp"
#include "cuda/calls.hpp"

namespace twinmem::detail::cuda {

/// Puts timed events on the host's clock. CUDA gives only the time between two events, as a float, so each is
/// measured from a recent one whose time the host saw. Thread-safe.
class Stamps {
 public:
  /// The stream's device is current.
  std::unique_ptr<Stamp> take(cudaStream_t stream, int device);

 private:
  struct Anchor;
  class EventStamp;

  Mutex<LockRank::Driver> mutex_;
  std::array<std::shared_ptr<const Anchor>, max_devices> anchors_;
  std::array<cudaStream_t, max_devices> streams_ = {};
};

}  // namespace twinmem::detail::cuda
