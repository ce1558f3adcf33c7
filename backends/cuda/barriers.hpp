#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <vector>

namespace twinmem::detail::cuda {

/// The barriers of one captured graph. All nodes that are captured after a barrier wait for all nodes that
/// were captured before it.
class Barriers {
 public:
  /// Call during the capture. It adds an empty node with no edges.
  void add(cudaGraph_t graph);
  /// Call after the capture. It gives each barrier its edges, or removes it if the graph has that order
  /// anyway.
  void connect(cudaGraph_t graph) const;

 private:
  std::vector<cudaGraphNode_t> barriers_;
  std::size_t nodes_before_first_ = 0;
};

}  // namespace twinmem::detail::cuda
