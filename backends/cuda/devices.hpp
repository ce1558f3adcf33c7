// Which device a thread is on.
//
// A thread starts with no context. The runtime then answers that it is on device 0, and its first real call
// creates a context there. That takes hundreds of MiB, and fails if another process holds the device in
// exclusive mode. So where there are several devices, a thread with no context is never left to the runtime.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/driver.hpp"

namespace twinmem::detail::cuda {

/// Call it once, before the rest.
void set_device_count(int count);
/// The device of threads that have chosen none.
void set_default_device(int device) noexcept;

int current_device();
void set_device(int device);
int device_of_stream(cudaStream_t stream);
/// False only if no work can be pending there.
bool has_context(int device);

/// Makes a device current, and gives what `leave_device` must put back.
CUcontext enter_device(int device);
void leave_device(CUcontext before) noexcept;

/// Makes a device current for a scope.
class OnDevice {
 public:
  explicit OnDevice(int device);
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() { leave_device(before_); }

 private:
  CUcontext before_ = nullptr;
};

/// For a call that works on any device: a thread with no context is lent one that exists already.
class OnAnyDevice {
 public:
  OnAnyDevice() noexcept;
  OnAnyDevice(const OnAnyDevice&) = delete;
  OnAnyDevice& operator=(const OnAnyDevice&) = delete;
  ~OnAnyDevice() {
    if (lent_) leave_device(nullptr);
  }

 private:
  bool lent_ = false;
};

}  // namespace twinmem::detail::cuda
