// The backend calls these functions of CUDA's driver API, because the runtime lacks them or makes them
// slower.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <string_view>

namespace twinmem::detail::cuda {

/// Holds the driver's entry points. One name can have several signatures: `cuStreamGetCtx` gained an argument
/// in CUDA 12.5. Each function is therefore looked up for a CUDA version that has the signature given here.
struct Driver {
  PFN_cuDeviceGet_v2000 device_handle;
  PFN_cuDevicePrimaryCtxGetState_v7000 primary_context_state;
  PFN_cuCtxGetCurrent_v4000 current_context;
  PFN_cuCtxSetCurrent_v4000 set_current_context;
  PFN_cuStreamGetCtx_v9020 stream_context;
  /// This call takes a third of the time of the runtime's, and needs no current context for a created stream.
  PFN_cuStreamIsCapturing_v10000 stream_is_capturing;
  PFN_cuDeviceGetAttribute_v2000 device_attribute;
  PFN_cuStreamBatchMemOp_v11070 memory_operations;
  PFN_cuPointerGetAttributes_v7000 pointer_attributes;

  /// This is `cuStreamGetDevice`, or null if the driver is older than CUDA 12.8. The headers of CUDA 12.0
  /// have no type for it.
  CUresult (*stream_device)(CUstream stream, CUdevice* device);
};

/// Throws `Error` if the driver lacks a function of CUDA 12.0.
const Driver& driver();

/// Returns a function of the driver as CUDA 12.0 has it. Throws `Error` if the driver lacks it.
void* driver_function(const char* name);
template <class Function>
Function driver_function(const char* name) {
  return reinterpret_cast<Function>(driver_function(name));
}

/// Throws `Error` unless `result` is `CUDA_SUCCESS`.
void check_driver(std::string_view name, CUresult result);
/// Returns the driver's handle for a device ordinal.
CUdevice handle_of(int device);

}  // namespace twinmem::detail::cuda
