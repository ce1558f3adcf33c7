#include "state.hpp"

#include <atomic>

#include "handlers.hpp"
#include "services/loans.hpp"
#include "services/warnings.hpp"

namespace twinmem::interpose {
namespace {

namespace services = detail::services;

constinit std::atomic<bool> allocation_seen = false;
constinit std::atomic<bool> stopped = false;
constinit std::atomic<int> open_captures = 0;

}  // namespace

void note_allocation() noexcept { allocation_seen.store(true, std::memory_order_relaxed); }

bool any_allocation_seen() noexcept { return allocation_seen; }

bool capture_is_open() noexcept { return open_captures != 0; }

bool serving() noexcept { return !stopped && !capture_is_open(); }

void stop_serving(std::string_view reason) noexcept {
  if (!stopped.exchange(true)) services::warn("the program's CUDA calls are passed on from here", reason);
}

cudaError_t begin_capture(const Call& call) noexcept {
  const cudaError_t status = call.pass_on();
  if (status == cudaSuccess) ++open_captures;
  return status;
}

cudaError_t end_capture(const Call& call) noexcept {
  const cudaError_t status = call.pass_on();
  if (status == cudaSuccess || status == cudaErrorStreamCaptureInvalidated ||
      status == cudaErrorStreamCaptureUnjoined) {
    // One that the driver's own call began was never counted.
    for (int open = open_captures; open > 0 && !open_captures.compare_exchange_weak(open, open - 1);) {
    }
  }
  return status;
}

// A reset destroys twinmem's streams and events too, so nothing is served after one.
cudaError_t reset_device(const Call& call) noexcept {
  if (!any_allocation_seen()) return call.pass_on();
  stopped = true;
  services::or_warn("cudaDeviceReset", services::end_loans_on_device);
  return call.pass_on();
}

}  // namespace twinmem::interpose
