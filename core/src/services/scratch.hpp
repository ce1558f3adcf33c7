#pragma once

#include <span>

#include "services/streams.hpp"

namespace twinmem::detail::services {

using detail::Pool;
using detail::ScratchAllocator;
using detail::ScratchMemory;

/// Returns a copy in device memory, which is complete on return.
TWINMEM_EXPORT ScratchMemory upload_to_scratch(std::span<const std::byte> bytes, int device);

}  // namespace twinmem::detail::services
