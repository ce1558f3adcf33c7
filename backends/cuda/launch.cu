// This file launches kernels, or adds them to the graph that a `GraphBuilder` is making.
#include "cuda/launch.hpp"

#include <array>
#include <utility>

#include "cuda/graph_builder.hpp"
#include "cuda/kernels.hpp"

namespace twinmem::detail::cuda {
namespace {

class NodeChain final : public GraphBuilder {
 public:
  explicit NodeChain(cudaGraph_t graph) : graph_(graph) {}

  cudaError_t add_kernel(const void* kernel, unsigned blocks_x, unsigned blocks_y,
                         void** arguments) override {
    const cudaKernelNodeParams node = {
        const_cast<void*>(kernel), dim3(blocks_x, blocks_y), dim3(block_threads), 0, arguments, nullptr};
    cudaGraphNode_t previous = last_;
    return cudaGraphAddKernelNode(&last_, graph_, &previous, previous == nullptr ? 0 : 1, &node);
  }

  CUresult add_memory_operations(std::span<CUstreamBatchMemOpParams> operations) override {
    static const auto add_node =
        driver_function<PFN_cuGraphAddBatchMemOpNode_v11070>("cuGraphAddBatchMemOpNode");
    CUDA_BATCH_MEM_OP_NODE_PARAMS node = {nullptr, static_cast<unsigned>(operations.size()),
                                          operations.data(), 0};
    if (const CUresult result = driver().current_context(&node.ctx); result != CUDA_SUCCESS) return result;
    cudaGraphNode_t previous = last_;
    return add_node(&last_, graph_, &previous, previous == nullptr ? 0 : 1, &node);
  }

 private:
  cudaGraph_t graph_;
  cudaGraphNode_t last_ = nullptr;
};

/// Returns the driver's handle for a kernel, which serves every context. It is null before CUDA 12.1.
CUkernel handle_of_kernel([[maybe_unused]] const void* kernel) {
#if CUDART_VERSION >= 12010
  thread_local std::array<std::pair<const void*, cudaKernel_t>, 32> known = {};
  for (auto& [function, handle] : known) {
    if (function == nullptr && cudaGetKernel(&handle, kernel) == cudaSuccess) function = kernel;
    if (function == kernel) return handle;
    if (function == nullptr) break;
  }
#endif
  return nullptr;
}

}  // namespace

// The driver's call takes about 0.6 µs less than the runtime's. The two number their errors alike.
cudaError_t launch_kernel(const void* kernel, dim3 grid, void** arguments, cudaStream_t stream) {
  if (GraphBuilder* const builder = GraphBuilder::current())
    return builder->add_kernel(kernel, grid.x, grid.y, arguments);
  CUkernel handle = handle_of_kernel(kernel);
  if (handle == nullptr) return cudaLaunchKernel(kernel, grid, block_threads, arguments, 0, stream);
  static const auto launch_in_driver = driver_function<PFN_cuLaunchKernel_v4000>("cuLaunchKernel");
  return static_cast<cudaError_t>(launch_in_driver(reinterpret_cast<CUfunction>(handle), grid.x, grid.y, 1,
                                                   block_threads, 1, 1, 0, stream, arguments, nullptr));
}

std::unique_ptr<GraphBuilder> make_graph_builder(cudaGraph_t graph) {
  return std::make_unique<NodeChain>(graph);
}

}  // namespace twinmem::detail::cuda
