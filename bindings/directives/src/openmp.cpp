#include <twinmem/directives.hpp>
#include <twinmem/error.hpp>

#include "offload_runtime.hpp"

namespace twinmem {
namespace {

class OpenMp final : public detail::OffloadRuntime {
 public:
  OpenMp() : OffloadRuntime("OpenMP") {}

 private:
  using Associate = int(const void*, const void*, std::size_t, std::size_t, int);

  std::optional<int> current_device() const override {
    const int device = default_device_();
    return device >= 0 && device < num_devices_() ? std::optional(device) : std::nullopt;
  }
  void* allocate(std::size_t bytes) const override { return alloc_(bytes, default_device_()); }
  void free(void* memory) const override { free_(memory, default_device_()); }
  bool is_mapped(void* byte) const override { return is_present_(byte, default_device_()) != 0; }

  void* mapped_address(void* byte) const override {
    if (mapped_ptr_ != nullptr) return mapped_ptr_(byte, default_device_());
    throw Error(
        "twinmem: adopt: OpenMP has mapped this array, but its runtime is too old to say where, since it "
        "lacks omp_get_mapped_ptr; take the address with use_device_addr, and adopt the two as a pair");
  }

  /// Without `omp_get_mapped_ptr`, this associates the two addresses again. OpenMP accepts an association
  /// that already exists, and refuses any other.
  bool maps_to_mirror(const Block& block) const override {
    if (mapped_ptr_ != nullptr) return mapped_address(block.host) == block.device;
    return associate_(block.host, block.device, block.bytes, 0, default_device_()) == 0;
  }

  std::function<void()> associate(const Block& block) const override {
    const int device = default_device_();
    std::function<void()> undo = [this, device, host = block.host] {
      if (is_present_(host, device) != 0 && disassociate_(host, device) != 0)
        throw Error("OpenMP would not unmap it");
    };
    return associate_(block.host, block.device, block.bytes, 0, device) == 0 ? std::move(undo) : nullptr;
  }

  Associate* associate_ = require<Associate>("omp_target_associate_ptr");
  int (*disassociate_)(const void*, int) = require<int(const void*, int)>("omp_target_disassociate_ptr");
  int (*is_present_)(const void*, int) = require<int(const void*, int)>("omp_target_is_present");
  /// `omp_get_mapped_ptr` is missing before OpenMP 5.1.
  void* (*mapped_ptr_)(const void*, int) = look_up<void*(const void*, int)>("omp_get_mapped_ptr");
  void* (*alloc_)(std::size_t, int) = require<void*(std::size_t, int)>("omp_target_alloc");
  void (*free_)(void*, int) = require<void(void*, int)>("omp_target_free");
  int (*default_device_)() = require<int()>("omp_get_default_device");
  int (*num_devices_)() = require<int()>("omp_get_num_devices");
};

}  // namespace

const Directives* openmp() {
  static const OpenMp* const runtime = new OpenMp;
  return runtime;
}

}  // namespace twinmem
