#pragma once

#include "cuda/handlers/allocation_cache.hpp"
#include "cuda/handlers/pageable_copier.hpp"

namespace twinmem::interpose::cuda {

/// Makes one of the program's copies through `submit`, and adds it to the report. A copy that is being
/// captured, or that the driver will refuse, is only submitted.
Result observe_copy(const CopyCall& call, Contexts& contexts, AllocationCache& allocations,
                    const std::function<Result()>& submit);

}  // namespace twinmem::interpose::cuda
