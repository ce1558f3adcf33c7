// The backend that is running, and which of its devices is current. Each call starts the runtime if need be.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include <twinmem/config.hpp>
#include <twinmem/export.hpp>

#include "backend/backend.hpp"

namespace twinmem::detail::services {

using detail::BackendTraits;
using detail::DeviceIdentity;
using detail::Platform;

TWINMEM_EXPORT const Config& settings();
/// Each variable's name and the value in force, as people would type it.
TWINMEM_EXPORT std::map<std::string, std::string> settings_as_text();
TWINMEM_EXPORT int copy_threads_in_use();
/// From lines such as "device_budget = 4 GiB", for other languages. This one starts nothing. Throws `Error`.
TWINMEM_EXPORT Config config_from(std::span<const std::string_view> lines);
TWINMEM_EXPORT const BackendTraits& backend_traits();
TWINMEM_EXPORT int device_in_use();
/// The same in every process that uses this device, and in no other.
TWINMEM_EXPORT DeviceIdentity identity_of(int device);
TWINMEM_EXPORT std::string model_of(int device);
TWINMEM_EXPORT std::size_t capacity_of(int device);
/// For threads that have chosen none.
TWINMEM_EXPORT void set_default_device(int device);

/// Makes a device current while it lives, for another library's sake. A thread that had chosen none is left
/// so.
class TWINMEM_EXPORT DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  std::uintptr_t before_;
};

}  // namespace twinmem::detail::services
