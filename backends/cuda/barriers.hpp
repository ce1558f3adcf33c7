#pragma once

#include <cuda_runtime_api.h>

#include <span>

namespace twinmem::detail::cuda {

/// Makes every node of a captured graph run after all nodes that were added before the last barrier before
/// it. `barriers` are empty nodes without edges, in the order in which they were added. A barrier is removed
/// if the graph has that order without it.
void connect_barriers(cudaGraph_t graph, std::span<const cudaGraphNode_t> barriers);

}  // namespace twinmem::detail::cuda
