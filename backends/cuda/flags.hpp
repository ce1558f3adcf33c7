// Streams that wait on flags and write them, with no kernel.
#pragma once

#include <span>

#include <cuda_runtime_api.h>

#include "base/flags.hpp"

namespace twinmem::detail::cuda {

bool supports_stream_mem_ops(int device);
/// The stream's device is current.
void queue_stream_mem_ops(std::span<const StreamMemOp> steps, cudaStream_t stream);

}  // namespace twinmem::detail::cuda
