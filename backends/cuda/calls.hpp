// How the backend calls the CUDA runtime: errors, exit, the current device, and what differs between
// versions.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "base/backend.hpp"

namespace twinmem::detail::cuda {

inline constinit std::atomic<bool> exit_begun = false;

/// From then on no CUDA call is made: the runtime's own teardown may have run.
inline bool exiting() noexcept { return exit_begun.load(std::memory_order_relaxed); }

/// Exit handlers run last first, so call this after anything that can make CUDA register its own.
void watch_for_exit();

cudaError_t failed(std::string_view name, cudaError_t status, std::initializer_list<cudaError_t> expected);

/// Makes a call unless the process is exiting, which counts as success. Returns success or one of `expected`,
/// and throws otherwise. Only the call's own status is looked at.
template <class Call>
cudaError_t check(std::string_view name, const Call& call, std::initializer_list<cudaError_t> expected = {}) {
  if (exiting()) return cudaSuccess;
  const cudaError_t status = call();
  return status == cudaSuccess ? status : failed(name, status, expected);
}

/// For clean-up, and for what has a fallback. A sticky error is left to the next checked call.
template <class Call>
bool succeeds(const Call& call) noexcept {
  if (exiting()) return false;
  if (call() == cudaSuccess) return true;
  static_cast<void>(cudaGetLastError());
  return false;
}

/// Makes a device current for a scope.
class OnDevice {
 public:
  OnDevice(int device, int device_count);
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice();

 private:
  int restore_ = -1;
};

int device_of_stream(cudaStream_t stream);
cudaError_t prefetch(const void* memory, std::size_t bytes, Side to, int device, cudaStream_t stream);
/// With no device, it is for the host.
cudaError_t advise(const void* memory, std::size_t bytes, cudaMemoryAdvise advice, std::optional<int> device);
/// Engine copies, with the batch call where the toolkit has it and the stream allows it.
void copy_batch(std::span<const Copy> copies, cudaStream_t stream);

}  // namespace twinmem::detail::cuda
