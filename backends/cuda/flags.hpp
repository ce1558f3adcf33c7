// Streams that wait on flags and write them, with no kernel.
#pragma once

#include <span>

#include <cuda_runtime_api.h>

#include "base/flags.hpp"

namespace twinmem::detail::cuda {

bool has_flags(int device);
/// The stream's device is current.
void use_flags(std::span<const FlagStep> steps, cudaStream_t stream);

}  // namespace twinmem::detail::cuda
