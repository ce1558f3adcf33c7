#include <bit>

#include "base/sizes.hpp"
#include "cuda/calls.hpp"
#include "cuda/parts.hpp"

namespace twinmem::detail::cuda {
namespace {

cudaDeviceProp properties_of(int device) {
  cudaDeviceProp properties = {};
  submit("cudaGetDeviceProperties", [&] { return cudaGetDeviceProperties(&properties, device); });
  return properties;
}

class CudaDevices final : public DeviceApi {
 public:
  int current() override { return current_device(); }
  void set_current(int device) override { set_device(device); }
  void set_default(int device) override { set_default_device(device); }
  Selection select(int device) override { return address_of(select_device(device)); }
  void restore(Selection before) noexcept override {
    restore_context(reinterpret_cast<CUcontext>(before));  // NOLINT(performance-no-int-to-ptr)
  }

  std::size_t capacity(int device) override { return properties_of(device).totalGlobalMem; }
  std::string model(int device) override { return properties_of(device).name; }
  DeviceIdentity identity(int device) override {
    return std::bit_cast<DeviceIdentity>(properties_of(device).uuid);
  }

  bool is_unloading() const override { return cuda::is_unloading(); }
  bool warn_if_unloading() override { return cuda::warn_if_unloading(); }
};

}  // namespace

std::unique_ptr<DeviceApi> make_devices() { return std::make_unique<CudaDevices>(); }

}  // namespace twinmem::detail::cuda
