#pragma once

#include <memory>

#include "base/backend.hpp"

namespace twinmem::detail {

/// A discrete device in host memory, which runs work as late as it may.
std::unique_ptr<Backend> make_sim_backend(const Config& config);

}  // namespace twinmem::detail
