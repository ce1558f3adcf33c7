#include "services/sizes.hpp"

#include "base/host_capacity.hpp"

namespace twinmem::detail::services {

std::string readable(std::size_t bytes) { return detail::readable(bytes); }

std::size_t host_capacity() { return detail::host_capacity(); }

}  // namespace twinmem::detail::services
