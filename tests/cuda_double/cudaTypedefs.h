// Declares the types of the driver's entry points that twinmem uses. CUDA 12.0 and 13.0 both have them all.
#pragma once

#include <cuda.h>

// NOLINTBEGIN: these names are CUDA's
using PFN_cuCtxGetCurrent_v4000 = CUresult (*)(CUcontext* context);
using PFN_cuCtxSetCurrent_v4000 = CUresult (*)(CUcontext context);
using PFN_cuDeviceGet_v2000 = CUresult (*)(CUdevice* device, int ordinal);
using PFN_cuDeviceGetAttribute_v2000 = CUresult (*)(int* value, CUdevice_attribute attribute,
                                                    CUdevice device);
using PFN_cuDevicePrimaryCtxGetState_v7000 = CUresult (*)(CUdevice device, unsigned* flags, int* active);
using PFN_cuGetProcAddress_v12000 = CUresult (*)(const char* name, void** entry, int version,
                                                 cuuint64_t flags, CUdriverProcAddressQueryResult* result);
using PFN_cuPointerGetAttributes_v7000 = CUresult (*)(unsigned count, CUpointer_attribute* attributes,
                                                      void** values, CUdeviceptr address);
using PFN_cuStreamBatchMemOp_v11070 = CUresult (*)(CUstream stream, unsigned count,
                                                   CUstreamBatchMemOpParams* operations, unsigned flags);
using PFN_cuStreamGetCtx_v9020 = CUresult (*)(CUstream stream, CUcontext* context);
using PFN_cuStreamIsCapturing_v10000 = CUresult (*)(CUstream stream, CUstreamCaptureStatus* status);
// NOLINTEND
