#include "cuda/contexts.hpp"

#include <fmt/core.h>

#include <atomic>

#include <twinmem/error.hpp>

#include "cuda/status.hpp"

namespace twinmem::detail::cuda {
namespace {

constexpr int no_device = -1;

constinit int device_count = 1;
constinit std::atomic<int> default_device = no_device;
/// This is the lowest device that twinmem has made current, and that therefore has a context.
constinit std::atomic<int> device_with_context = no_device;

bool has_no_choice_of_device() noexcept { return device_count == 1 || is_unloading(); }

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

void note_context_on(int device) noexcept {
  int known = device_with_context.load(std::memory_order_relaxed);
  if (known == no_device || device < known) device_with_context.compare_exchange_strong(known, device);
}

}  // namespace

void set_device_count(int count) {
  if (count > 1) driver();
  device_count = count;
}

void set_default_device(int device) noexcept { default_device = device; }

bool has_several_devices() noexcept { return device_count > 1; }

int current_device() {
  if (has_no_choice_of_device()) return 0;
  if (current_context() != nullptr) return device_of_current_context();
  const int device = default_device;
  if (device == no_device) return 0;
  set_device(device);  // The thread's own kernels then run where its blocks are.
  return device;
}

void set_device(int device) {
  if (is_unloading()) return;
  if (const cudaError_t status = cudaSetDevice(device); status != cudaSuccess)
    failed("cudaSetDevice", status);
  note_context_on(device);
}

int device_of_stream(cudaStream_t stream) {
  if (has_no_choice_of_device() || stream == cudaStreamLegacy || stream == cudaStreamPerThread)
    return current_device();
  const OnAnyDevice scope;
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (const cudaError_t status = cudaStreamIsCapturing(stream, &capture); status != cudaSuccess)
    failed("cudaStreamIsCapturing", status);
  // `cuStreamGetDevice` invalidates a capture.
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
  restore_context(before);
  if (status != cudaSuccess) failed("cudaGetDevice", status);
  return device;
}

bool has_context(int device) {
  if (has_no_choice_of_device() || (current_context() != nullptr && device_of_current_context() == device))
    return true;
  unsigned flags = 0;
  int active = 0;
  check_driver("cuDevicePrimaryCtxGetState",
               driver().primary_context_state(handle_of(device), &flags, &active));
  return active != 0;
}

CUcontext select_device(int device) {
  CUcontext before = has_no_choice_of_device() ? nullptr : current_context();
  if (before == nullptr || device_of_current_context() != device) set_device(device);
  note_context_on(device);
  return before;
}

void restore_context(CUcontext before) noexcept {
  if (!has_no_choice_of_device()) driver().set_current_context(before);
}

OnDevice::OnDevice(int device) {
  if (!has_no_choice_of_device()) before_ = select_device(device);
}

OnAnyDevice::OnAnyDevice() noexcept {
  if (has_no_choice_of_device() || current_context() != nullptr) return;
  const int own = default_device;
  const int device = own != no_device ? own : device_with_context.load();
  if (device == no_device) return;
  if (cudaSetDevice(device) != cudaSuccess)
    static_cast<void>(cudaGetLastError());  // The caller's own call will fail and report this.
  must_restore_ = own == no_device;
}

}  // namespace twinmem::detail::cuda
