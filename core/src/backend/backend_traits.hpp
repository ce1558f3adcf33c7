#pragma once

#include <cstdint>
#include <string_view>

#include "base/sizes.hpp"

namespace twinmem::detail {

/// Says where kernels run, and so which other libraries can use the backend's device memory.
enum class Platform : std::uint8_t { Host, Cuda };

/// Describes a backend. Code outside `backends/` tests these traits, and never a backend's name.
struct BackendTraits {
  std::string_view name;  ///< Only messages use the name.
  Platform platform = Platform::Host;
  int device_count = 1;
  /// A discrete backend has memory of its own, and runs work asynchronously. The `cpu` backend is not
  /// discrete.
  bool discrete = true;
  /// A simulated backend's device memory is host memory, which `MemoryApi::poison` overwrites.
  bool simulated = false;
  /// A child of `fork` can go on using the backend.
  bool survives_fork = true;
  /// The device reaches pageable memory through the host's page tables, as on Grace Hopper.
  bool uses_host_page_tables = false;
  /// If `auto` fell back to this backend, this names what the machine lacks, such as "NVIDIA driver".
  std::string_view missing = {};
};

[[noreturn]] void throw_no_such_device(const BackendTraits& traits, int device, std::string_view operation,
                                       std::string_view label);

/// Throws `Error`, naming the operation and any label, unless the backend has that device.
inline void require_device(const BackendTraits& traits, int device, std::string_view operation,
                           std::string_view label = {}) {
  if (device < 0 || device >= traits.device_count) [[unlikely]] {
    throw_no_such_device(traits, device, operation, label);
  }
}

}  // namespace twinmem::detail
