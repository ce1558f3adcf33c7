#pragma once

#include <memory>

#include "backend/backend.hpp"

namespace twinmem::detail {

/// Makes a backend that simulates discrete devices in host memory, and runs their work as late as it may.
std::unique_ptr<Backend> make_sim_backend(const Config& config);

}  // namespace twinmem::detail
