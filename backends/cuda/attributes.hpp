// What CUDA says about a device. These calls create no context.
#pragma once

#include "cuda/calls.hpp"

namespace twinmem::detail::cuda {

inline bool attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  submit("cudaDeviceGetAttribute", [&] { return cudaDeviceGetAttribute(&value, which, device); });
  return value != 0;
}

inline cudaDeviceProp properties_of(int device) {
  cudaDeviceProp properties = {};
  submit("cudaGetDeviceProperties", [&] { return cudaGetDeviceProperties(&properties, device); });
  return properties;
}

inline bool any_uses_host_page_tables(int devices) {
  for (int device = 0; device < devices; ++device) {
    if (attribute(cudaDevAttrPageableMemoryAccessUsesHostPageTables, device)) return true;
  }
  return false;
}

}  // namespace twinmem::detail::cuda
