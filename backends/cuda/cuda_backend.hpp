#pragma once

#include <memory>

#include "backend/backend.hpp"

namespace twinmem::detail {

/// Returns null if there is no device or no driver, and `missing` then says which. Any other failure throws.
std::unique_ptr<Backend> make_cuda_backend(const Config& config, std::string_view& missing);

}  // namespace twinmem::detail
