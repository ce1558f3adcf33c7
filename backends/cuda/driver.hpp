// The functions of CUDA's driver API that the runtime has no match for.
#pragma once

#include <cuda_runtime_api.h>

struct CUctx_st;

namespace twinmem::detail::cuda {

using Context = CUctx_st*;

/// A name can stand for several signatures: `cuStreamGetCtx` gained an argument in CUDA 12.5. So each is
/// looked up for the version whose signature is given here. Each returns zero for success.
struct Driver {
  int (*device_handle)(int* handle, int device);
  int (*primary_context_state)(int handle, unsigned* flags, int* active);
  int (*current_context)(Context* context);
  int (*set_current_context)(Context context);
  int (*stream_context)(cudaStream_t stream, Context* context);
  /// Null before the driver of CUDA 12.5, whatever the toolkit.
  int (*record_context)(Context context, cudaEvent_t event);
  /// Null before the driver of CUDA 12.8, whatever the toolkit.
  int (*stream_device)(cudaStream_t stream, int* handle);
};

/// Throws `Error` if the driver lacks one that may not be null.
const Driver& driver();

}  // namespace twinmem::detail::cuda
