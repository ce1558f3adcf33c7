#pragma once

#include <unistd.h>

#include <atomic>
#include <bit>

#include "backend/device_api.hpp"
#include "sim/faults.hpp"

namespace twinmem::detail {

class SimDevices final : public DeviceApi {
 public:
  explicit SimDevices(std::size_t capacity) : capacity_(capacity) {}

  Faults& faults() { return faults_; }

  int current() override { return selected == 0 ? default_.load() : static_cast<int>(selected - 1); }
  void set_current(int device) override { selected = static_cast<Selection>(device) + 1; }
  void set_default(int device) override { default_ = device; }
  Selection select(int device) override {
    const Selection before = selected;
    set_current(device);
    return before;
  }
  void restore(Selection before) noexcept override { selected = before; }

  std::size_t capacity(int /*device*/) override { return capacity_; }
  std::string model(int /*device*/) override { return "sim"; }
  /// The processes on one machine share its simulated devices.
  DeviceIdentity identity(int device) override {
    std::array<char, 256> host = {};
    gethostname(host.data(), host.size() - 1);
    return std::bit_cast<DeviceIdentity>(std::array<std::uint64_t, 2>{
        std::hash<std::string_view>()(host.data()), static_cast<std::uint64_t>(device)});
  }

 private:
  /// This is the thread's device plus 1, or 0 if the thread has selected none.
  static inline thread_local Selection selected = 0;

  std::size_t capacity_;
  std::atomic<int> default_ = 0;
  Faults faults_;
};

}  // namespace twinmem::detail
