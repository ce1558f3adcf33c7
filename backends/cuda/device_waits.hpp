#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "cuda/calls.hpp"

namespace twinmem::detail::cuda {

/// Waits for all of a device's work without invalidating any stream capture. The class is thread-safe.
///
/// `cudaDeviceSynchronize` invalidates every capture on the device, in any mode and on any thread, and CUDA
/// cannot say whether a capture is open. `cudaFree` waits for the device too and harms no capture, so a wait
/// allocates 256 bytes and frees them. Other threads' CUDA calls may block until that wait is over. If
/// neither a free of device memory nor one of pinned memory can serve, the wait is `cudaDeviceSynchronize`
/// after all.
class DeviceWaits {
 public:
  void wait(int device);

 private:
  enum class Answer : std::uint8_t { Unknown, Yes, No };

  /// Returns false, and need not have waited, if `space` has no room or if freeing its memory does not wait.
  bool wait_by_freeing(Space space, std::atomic<Answer>& freeing_waits);

  // CUDA documents only that a free may wait, so each kind of memory is tested once on each device.
  std::array<std::atomic<Answer>, max_devices> device_free_waits_ = {};
  std::array<std::atomic<Answer>, max_devices> pinned_free_waits_ = {};
};

}  // namespace twinmem::detail::cuda
