#pragma once

#include <memory>

#include "base/backend.hpp"

namespace twinmem::detail {

/// Null if the backend is `Auto` and there is no device or no driver. Any other failure throws.
std::unique_ptr<Backend> make_cuda_backend(const Config& config);

}  // namespace twinmem::detail
