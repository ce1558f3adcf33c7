#include "cuda/devices.hpp"

#include <fmt/core.h>

#include <atomic>

#include <twinmem/error.hpp>

#include "cuda/status.hpp"

namespace twinmem::detail::cuda {
namespace {

constexpr int no_device = -1;

constinit int device_count = 1;
constinit std::atomic<int> default_device = no_device;
/// The lowest that twinmem has made current.
constinit std::atomic<int> device_to_lend = no_device;

bool nothing_to_choose() noexcept { return device_count == 1 || exiting(); }

CUcontext current_context() noexcept {
  CUcontext context = nullptr;
  return driver().current_context(&context) == CUDA_SUCCESS ? context : nullptr;
}

int device_of_current_context() {
  int device = 0;
  if (const cudaError_t status = cudaGetDevice(&device); status != cudaSuccess)
    failed("cudaGetDevice", status);
  return device;
}

void offer_for_lending(int device) noexcept {
  int known = device_to_lend.load(std::memory_order_relaxed);
  if (known == no_device || device < known) device_to_lend.compare_exchange_strong(known, device);
}

}  // namespace

void set_device_count(int count) {
  if (count > 1) driver();
  device_count = count;
}

void set_default_device(int device) noexcept { default_device = device; }

int current_device() {
  if (nothing_to_choose()) return 0;
  if (current_context() != nullptr) return device_of_current_context();
  const int device = default_device;
  if (device == no_device) return 0;
  set_device(device);  // so that the thread's own kernels run where its blocks are
  return device;
}

void set_device(int device) {
  if (exiting()) return;
  if (const cudaError_t status = cudaSetDevice(device); status != cudaSuccess)
    failed("cudaSetDevice", status);
  offer_for_lending(device);
}

int device_of_stream(cudaStream_t stream) {
  if (nothing_to_choose() || stream == cudaStreamLegacy || stream == cudaStreamPerThread)
    return current_device();
  const OnAnyDevice scope;
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (const cudaError_t status = cudaStreamIsCapturing(stream, &capture); status != cudaSuccess)
    failed("cudaStreamIsCapturing", status);
  // The short way spoils a capture.
  if (driver().stream_device != nullptr && capture == cudaStreamCaptureStatusNone) {
    CUdevice handle = 0;
    check_driver("cuStreamGetDevice", driver().stream_device(stream, &handle));
    for (int device = 0; device < device_count; ++device) {
      if (handle_of(device) == handle) return device;
    }
  }
  CUcontext context = nullptr;
  check_driver("cuStreamGetCtx", driver().stream_context(stream, &context));
  CUcontext before = current_context();
  check_driver("cuCtxSetCurrent", driver().set_current_context(context));
  int device = 0;
  const cudaError_t status = cudaGetDevice(&device);
  leave_device(before);
  if (status != cudaSuccess) failed("cudaGetDevice", status);
  return device;
}

bool has_context(int device) {
  if (nothing_to_choose() || (current_context() != nullptr && device_of_current_context() == device))
    return true;
  unsigned flags = 0;
  int active = 0;
  check_driver("cuDevicePrimaryCtxGetState",
               driver().primary_context_state(handle_of(device), &flags, &active));
  return active != 0;
}

CUcontext enter_device(int device) {
  CUcontext before = nothing_to_choose() ? nullptr : current_context();
  if (before == nullptr || device_of_current_context() != device) set_device(device);
  offer_for_lending(device);
  return before;
}

void leave_device(CUcontext before) noexcept {
  if (!nothing_to_choose()) driver().set_current_context(before);
}

OnDevice::OnDevice(int device) {
  if (!nothing_to_choose()) before_ = enter_device(device);
}

OnAnyDevice::OnAnyDevice() noexcept {
  if (nothing_to_choose() || current_context() != nullptr) return;
  const int own = default_device;
  const int device = own != no_device ? own : device_to_lend.load();
  if (device == no_device) return;
  if (cudaSetDevice(device) != cudaSuccess)
    static_cast<void>(cudaGetLastError());  // the call itself will fail
  lent_ = own == no_device;
}

}  // namespace twinmem::detail::cuda
