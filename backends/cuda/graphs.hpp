#pragma once

#include <memory>

#include "cuda/calls.hpp"

namespace twinmem::detail::cuda {

void begin_capture(cudaStream_t stream);
std::unique_ptr<Replay> end_capture(cudaStream_t stream);

}  // namespace twinmem::detail::cuda
