#include <fmt/core.h>

#include <twinmem/directives.hpp>
#include <twinmem/error.hpp>

#include "offload_runtime.hpp"

namespace twinmem {
namespace {

class OpenAcc final : public detail::OffloadRuntime {
 public:
  OpenAcc() : OffloadRuntime("OpenACC") {}

  static const OpenAcc& instance() {
    static const OpenAcc* const runtime = new OpenAcc;
    return *runtime;
  }

  Stream stream_of(int queue) const {
    if (queue < 0 && queue != default_queue && queue != no_queue) {
      throw Error(fmt::format(
          "twinmem: openacc_stream: {} is not a queue; give 0 or more, acc_async_noval or acc_async_sync",
          queue));
    }
    if (queue == no_queue || !current_device()) return {};
    auto* const cuda_stream = require<void*(int)>("acc_get_cuda_stream");
    if (void* const stream = cuda_stream(queue)) return stream;
    // GCC's runtime starts at its first use, and creates each queue at that queue's first use.
    char any_byte = 0;
    is_mapped(&any_byte);
    require<void(int)>("acc_wait_all_async")(queue);
    return cuda_stream(queue);
  }

 private:
  /// Implementations agree on the value of `acc_device_host`, but not on those of the GPU types.
  static constexpr int host_type = 2;
  static constexpr int default_queue = -1;  ///< This is `acc_async_noval`.
  static constexpr int no_queue = -2;       ///< This is `acc_async_sync`.

  std::optional<int> current_device() const override {
    const int type = get_device_type_();
    return type == host_type ? std::nullopt : std::optional(get_device_num_(type));
  }
  void* allocate(std::size_t bytes) const override { return malloc_(bytes); }
  void free(void* memory) const override { free_(memory); }
  bool is_mapped(void* byte) const override { return is_present_(byte, 1) != 0; }
  void* mapped_address(void* byte) const override { return deviceptr_(byte); }

  std::function<void()> associate(const Block& block) const override {
    const int type = get_device_type_();
    std::function<void()> undo = [this, type, device = get_device_num_(type), host = block.host] {
      const int before = get_device_num_(type);
      if (before != device) set_device_num_(device, type);
      if (is_mapped(host)) unmap_data_(host);
      if (before != device) set_device_num_(before, type);
    };
    map_data_(block.host, block.device, block.bytes);
    return undo;
  }

  void (*map_data_)(void*, void*, std::size_t) = require<void(void*, void*, std::size_t)>("acc_map_data");
  void (*unmap_data_)(void*) = require<void(void*)>("acc_unmap_data");
  int (*is_present_)(void*, std::size_t) = require<int(void*, std::size_t)>("acc_is_present");
  void* (*deviceptr_)(void*) = require<void*(void*)>("acc_deviceptr");
  void* (*malloc_)(std::size_t) = require<void*(std::size_t)>("acc_malloc");
  void (*free_)(void*) = require<void(void*)>("acc_free");
  int (*get_device_type_)() = require<int()>("acc_get_device_type");
  int (*get_device_num_)(int) = require<int(int)>("acc_get_device_num");
  void (*set_device_num_)(int, int) = require<void(int, int)>("acc_set_device_num");
};

}  // namespace

const Directives* openacc() { return &OpenAcc::instance(); }

Stream openacc_stream(int queue) { return OpenAcc::instance().stream_of(queue); }

}  // namespace twinmem
