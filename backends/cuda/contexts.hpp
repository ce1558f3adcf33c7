// These functions choose the context, and so the device, that is current on a thread.
//
// A thread starts with no context. The runtime then answers that it is on device 0, and its first real call
// creates a context there. That takes hundreds of MiB, and fails if another process holds the device in
// exclusive mode. So where there are several devices, a thread with no context is never left to the runtime.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/driver.hpp"

namespace twinmem::detail::cuda {

/// Must be called once, before the other functions.
void set_device_count(int count);
/// Sets the device of the threads that have selected none.
void set_default_device(int device) noexcept;

bool has_several_devices() noexcept;
int current_device();
void set_device(int device);
int device_of_stream(cudaStream_t stream);
/// Returns false only if the device has no context, so that no work can be pending there.
bool has_context(int device);

/// Makes a device current, and returns the context that was current before.
CUcontext select_device(int device);
void restore_context(CUcontext before) noexcept;

/// Makes a device current for a scope.
class OnDevice {
 public:
  explicit OnDevice(int device);
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() { restore_context(before_); }

 private:
  CUcontext before_ = nullptr;
};

/// Makes an existing context current for a scope, if the thread has none. It serves calls that work on any
/// device.
class OnAnyDevice {
 public:
  OnAnyDevice() noexcept;
  OnAnyDevice(const OnAnyDevice&) = delete;
  OnAnyDevice& operator=(const OnAnyDevice&) = delete;
  ~OnAnyDevice() {
    if (must_restore_) restore_context(nullptr);
  }

 private:
  bool must_restore_ = false;
};

}  // namespace twinmem::detail::cuda
