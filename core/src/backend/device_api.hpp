#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "base/interface.hpp"

namespace twinmem::detail {

using DeviceIdentity = std::array<std::byte, 16>;

/// Selects and describes devices.
class DeviceApi : public Interface {
 public:
  /// Says, in the backend's own terms, which device a thread had selected, or that it had selected none.
  using Selection = std::uintptr_t;

  virtual int current() = 0;
  virtual void set_current(int device) = 0;
  /// Sets the device of the threads that have selected none.
  virtual void set_default(int device) = 0;
  /// Makes a device current, and returns what `restore` needs to undo that.
  virtual Selection select(int device) = 0;
  virtual void restore(Selection before) noexcept = 0;

  /// Returns the size of the device's memory in bytes.
  virtual std::size_t capacity(int device) = 0;
  /// Returns the device's product name.
  virtual std::string model(int device) = 0;
  /// Returns a value that is the same in every process that uses this device, and differs for other devices.
  virtual DeviceIdentity identity(int device) = 0;

  /// Returns true once the process is exiting and the GPU's runtime may have shut down. The backend then
  /// skips all device work.
  virtual bool is_unloading() const { return false; }
  /// Returns what `is_unloading` returns, and warns that work is being skipped if that is true.
  virtual bool warn_if_unloading() { return false; }
};

/// Makes a device current for a scope. A thread that had selected no device has none again afterwards.
class DeviceScope {
 public:
  DeviceScope(DeviceApi& devices, int device) : devices_(devices), before_(devices.select(device)) {}
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() { devices_.restore(before_); }

 private:
  DeviceApi& devices_;
  DeviceApi::Selection before_;
};

}  // namespace twinmem::detail
