// What OpenACC and OpenMP have in common.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>

#include "services/blocks.hpp"

namespace twinmem::detail {

/// A runtime's table of mapped arrays. These runtimes stop the program where a call is wrong, or run a region
/// on the wrong memory, so everything is checked first.
class Table : public Directives {
 public:
  void* mirror_of(void* host, std::size_t bytes) const final;
  std::function<void()> map(const Block& block) const final;

 protected:
  explicit Table(std::string_view name) : name_(name) {}

  /// Null if the program does not have it.
  template <class Function>
  static Function* look_up(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));  // NOLINT(*-reinterpret-cast)
  }
  template <class Function>
  Function* require(const char* name) const {
    Function* const function = look_up<Function>(name);
    if (function == nullptr) refuse_missing(name);
    return function;
  }

 private:
  /// Where a runtime's device keeps its arrays.
  struct Reach {
    std::optional<int> device;  ///< twinmem's number for it, if it is one of twinmem's
    bool host_memory;           ///< it is a double of a device, in this process
  };

  /// The calling thread's device; none if regions run on the host. The other calls are about that device.
  virtual std::optional<int> current_device() const = 0;
  virtual void* allocate(std::size_t bytes) const = 0;
  virtual void free(void* memory) const = 0;
  virtual bool is_mapped(void* byte) const = 0;
  virtual void* mapped_address(void* byte) const = 0;
  /// For a block whose first byte is mapped.
  virtual bool maps_to_mirror(const Block& block) const { return mapped_address(block.host) == block.device; }
  /// It gives what undoes it, or nothing if the runtime refuses.
  virtual std::function<void()> associate(const Block& block) const = 0;

  [[noreturn]] void refuse_missing(std::string_view function) const;
  bool is_any_mapped(void* host, std::size_t bytes) const;
  Reach reach_of(int device) const;

  std::string_view name_;
  mutable std::mutex mutex_;
  mutable std::map<int, Reach> reaches_;
};

}  // namespace twinmem::detail
