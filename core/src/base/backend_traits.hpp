// What sets one backend apart from another. Code outside `backends/` goes by these, and never by a backend's
// name.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace twinmem::detail {

inline constexpr int max_devices = 64;

/// Where kernels run, which says what other libraries can use the backend's device memory.
enum class Platform : std::uint8_t { Host, Cuda };

struct BackendTraits {
  std::string_view name;  ///< for messages only
  Platform platform = Platform::Host;
  int device_count = 1;
  /// False when there is one memory and all work runs as it is submitted.
  bool discrete = true;
  /// Device memory is host memory, and `poison` overwrites it.
  bool simulated = false;
  /// A child of `fork` can go on using it.
  bool survives_fork = true;
  /// The device reaches pageable memory through the host's page tables, as on Grace Hopper.
  bool uses_host_page_tables = false;
  /// What there is none of, if `auto` fell back to this backend.
  std::string_view missing = {};
};

/// Names an allocation to other processes on the machine.
using SharedHandle = std::array<std::byte, 64>;

using DeviceIdentity = std::array<std::byte, 16>;

[[noreturn]] void throw_no_such_device(const BackendTraits& traits, int device, std::string_view operation,
                                       std::string_view label);

/// Throws an `Error` that names the operation, and its label if it has one.
inline void require_device(const BackendTraits& traits, int device, std::string_view operation,
                           std::string_view label = {}) {
  if (device < 0 || device >= traits.device_count) [[unlikely]] {
    throw_no_such_device(traits, device, operation, label);
  }
}

}  // namespace twinmem::detail
