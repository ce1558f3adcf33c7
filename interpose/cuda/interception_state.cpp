// Tracks whether the pools may serve the program's calls, and handles the calls that change that.
#include "interception_state.hpp"

#include <atomic>

#include "base/warnings.hpp"
#include "front/intercepted_memory.hpp"
#include "handlers.hpp"

namespace twinmem::interpose {
namespace {

namespace intercepted = detail::intercepted;

constinit std::atomic<bool> allocation_seen = false;
constinit std::atomic<bool> stopped = false;
constinit std::atomic<int> open_captures = 0;

}  // namespace

void note_allocation() noexcept { allocation_seen.store(true, std::memory_order_relaxed); }

bool any_allocation_seen() noexcept { return allocation_seen; }

bool capture_is_open() noexcept { return open_captures != 0; }

bool uses_pools() noexcept { return !stopped && !capture_is_open(); }

void stop_using_pools(std::string_view reason) noexcept {
  if (!stopped.exchange(true)) detail::warn("the program's CUDA calls are passed on from here", reason);
}

cudaError_t handle_begin_capture(const InterceptedCall& call) noexcept {
  const cudaError_t status = call.call_original();
  if (status == cudaSuccess) ++open_captures;
  return status;
}

cudaError_t handle_end_capture(const InterceptedCall& call) noexcept {
  const cudaError_t status = call.call_original();
  if (status == cudaSuccess || status == cudaErrorStreamCaptureInvalidated ||
      status == cudaErrorStreamCaptureUnjoined) {
    // The count stays at zero if the capture began through the driver API, which is not intercepted.
    for (int open = open_captures; open > 0 && !open_captures.compare_exchange_weak(open, open - 1);) {
    }
  }
  return status;
}

cudaError_t handle_device_reset(const InterceptedCall& call) noexcept {
  if (!any_allocation_seen()) return call.call_original();
  stopped = true;
  detail::or_warn("cudaDeviceReset", intercepted::before_device_reset);
  return call.call_original();
}

}  // namespace twinmem::interpose
