#include "backend/backend_traits.hpp"

#include <fmt/core.h>

#include <twinmem/error.hpp>

#include "base/naming.hpp"

namespace twinmem::detail {

void throw_no_such_device(const BackendTraits& traits, int device, std::string_view operation,
                          std::string_view label) {
  throw Error(fmt::format("twinmem: {}{}: there is no device {}; the count is {}", operation,
                          in_quotes(label), device, traits.device_count));
}

}  // namespace twinmem::detail
