#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <vector>

namespace twinmem::detail::cuda {

/// Holds the barriers of one captured graph. All nodes that are captured after a barrier wait for all nodes
/// that were captured before it.
class Barriers {
 public:
  /// Adds an empty node with no edges, during the capture.
  void add(cudaGraph_t graph);
  /// Gives each barrier its edges after the capture, or removes the barrier if the graph has that order
  /// anyway.
  void connect(cudaGraph_t graph) const;

 private:
  std::vector<cudaGraphNode_t> barriers_;
  std::size_t nodes_before_first_ = 0;
};

}  // namespace twinmem::detail::cuda
