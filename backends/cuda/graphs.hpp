#pragma once

#include <functional>
#include <memory>

#include "cuda/calls.hpp"

namespace twinmem::detail::cuda {

/// For when `cuStreamIsCapturing` has failed. It creates a missing context, or throws CUDA's error.
bool capturing(cudaStream_t stream);

// See `Backend` for these four.
std::unique_ptr<Replay> build_graph(cudaStream_t stream, const std::function<void()>& work);
std::unique_ptr<GraphCapture> begin_capture(cudaStream_t stream);
std::uint64_t capture_id(cudaStream_t stream);
void keep_with_graph(cudaStream_t stream, std::shared_ptr<void> object);

}  // namespace twinmem::detail::cuda
