#pragma once

#include <memory>

#include "base/backend.hpp"

namespace twinmem::detail {

/// One memory, and streams that run their work as it is submitted. See `BackendTraits::missing`.
std::unique_ptr<Backend> make_cpu_backend(std::string_view missing = {});

}  // namespace twinmem::detail
