#include "services/device.hpp"

#include "base/settings.hpp"
#include "front/runtime.hpp"

namespace twinmem::detail::services {

const Config& settings() { return runtime().config; }

std::map<std::string, std::string> settings_as_text() { return as_text(settings()); }

int copy_threads_in_use() { return copy_threads(settings()); }

Config config_from(std::span<const std::string_view> lines) { return detail::config_from(lines); }

const BackendTraits& backend_traits() { return runtime().backend->traits(); }

int device_in_use() { return runtime().streams.current_device(); }

DeviceIdentity identity_of(int device) { return runtime().backend->devices().identity(device); }

std::string model_of(int device) { return runtime().backend->devices().model(device); }

std::size_t capacity_of(int device) { return runtime().backend->devices().capacity(device); }

void set_default_device(int device) { runtime().backend->devices().set_default(device); }

DeviceScope::DeviceScope(int device) : before_(runtime().backend->devices().select(device)) {}

DeviceScope::~DeviceScope() { runtime().backend->devices().restore(before_); }

}  // namespace twinmem::detail::services
