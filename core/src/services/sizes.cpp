#include "services/sizes.hpp"

#include "base/host_capacity.hpp"

namespace twinmem::detail::services {

std::size_t checked_product(std::size_t count, std::size_t size) {
  return detail::checked_product(count, size);
}

std::string readable(std::size_t bytes) { return detail::readable(bytes); }

std::size_t host_capacity() { return detail::host_capacity(); }

}  // namespace twinmem::detail::services
