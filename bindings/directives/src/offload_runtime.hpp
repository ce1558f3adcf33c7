// Declares the base class of the OpenACC and OpenMP runtimes.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>

#include "front/private_api.hpp"

namespace twinmem::detail {

/// Maps blocks in an OpenACC or OpenMP runtime. After a bad call, these runtimes stop the program or run a
/// region on the wrong memory, so this class checks everything first.
class OffloadRuntime : public Directives {
 public:
  void* mirror_of(void* host, std::size_t bytes) const final;
  std::function<void()> map(const Block& block) const final;

 protected:
  explicit OffloadRuntime(std::string_view name) : name_(name) {}

  /// Returns the function `name` of the running program, or null if the program has none.
  template <class Function>
  static Function* look_up(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));  // NOLINT(*-reinterpret-cast)
  }
  template <class Function>
  Function* require(const char* name) const {
    Function* const function = look_up<Function>(name);
    if (function == nullptr) throw_missing_function(name);
    return function;
  }

 private:
  /// Says what memory one of the runtime's devices uses.
  struct DeviceMemory {
    std::optional<int> device;  ///< Holds twinmem's number for the device, if twinmem knows the device.
    bool host_readable;         ///< The runtime emulates the device in this process's memory.
  };

  /// Returns the calling thread's device, or nothing if regions run on the host. All other virtual functions
  /// act on that device.
  virtual std::optional<int> current_device() const = 0;
  virtual void* allocate(std::size_t bytes) const = 0;
  virtual void free(void* memory) const = 0;
  virtual bool is_mapped(void* byte) const = 0;
  virtual void* mapped_address(void* byte) const = 0;
  /// Returns whether the runtime maps `block` to its mirror. The block's first byte must be mapped.
  virtual bool maps_to_mirror(const Block& block) const { return mapped_address(block.host) == block.device; }
  /// Maps `block` to its mirror. Returns a function that unmaps it, or an empty function if the runtime
  /// refuses.
  virtual std::function<void()> associate(const Block& block) const = 0;

  [[noreturn]] void throw_missing_function(std::string_view function) const;
  bool is_any_mapped(void* host, std::size_t bytes) const;
  DeviceMemory probe_device_memory(int device) const;

  std::string_view name_;
  mutable std::mutex mutex_;
  mutable std::map<int, DeviceMemory> probed_devices_;
};

}  // namespace twinmem::detail
