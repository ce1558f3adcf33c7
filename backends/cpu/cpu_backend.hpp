#pragma once

#include <memory>

#include "backend/backend.hpp"

namespace twinmem::detail {

/// Makes a backend with one memory, whose streams run their work as it is submitted. `missing` becomes
/// `BackendTraits::missing`.
std::unique_ptr<Backend> make_cpu_backend(std::string_view missing = {});

}  // namespace twinmem::detail
