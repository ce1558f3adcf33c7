#include "cuda/driver.hpp"

#include <fmt/core.h>

#include <twinmem/error.hpp>

namespace twinmem::detail::cuda {
namespace {

/// Returns null if the driver is older than `version`, or has no such function.
void* entry_point(const char* name, int version) {
  int driver_version = 0;
  if (cudaDriverGetVersion(&driver_version) != cudaSuccess || driver_version < version) return nullptr;
  void* entry = nullptr;
#if CUDART_VERSION >= 12050
  const cudaError_t status = cudaGetDriverEntryPointByVersion(name, &entry, static_cast<unsigned>(version),
                                                              cudaEnableDefault, nullptr);
#else
  // These toolkits take no version, but all of them give the same `cuGetProcAddress`, which does.
  void* look_up = nullptr;
  const cudaError_t status =
      cudaGetDriverEntryPoint("cuGetProcAddress", &look_up, cudaEnableDefault, nullptr);
  const auto get_address = reinterpret_cast<PFN_cuGetProcAddress_v12000>(look_up);
  if (get_address == nullptr ||
      get_address(name, &entry, version, CU_GET_PROC_ADDRESS_DEFAULT, nullptr) != CUDA_SUCCESS)
    entry = nullptr;
#endif
  if (status == cudaSuccess) return entry;
  static_cast<void>(cudaGetLastError());
  return nullptr;
}

template <class Function>
void find(Function*& function, const char* name, int version) {
  function = reinterpret_cast<Function*>(entry_point(name, version));
}

template <class Function>
void require(Function*& function, const char* name) {
  function = driver_function<Function*>(name);
}

Driver load() {
  Driver functions = {};
  require(functions.device_handle, "cuDeviceGet");
  require(functions.primary_context_state, "cuDevicePrimaryCtxGetState");
  require(functions.current_context, "cuCtxGetCurrent");
  require(functions.set_current_context, "cuCtxSetCurrent");
  require(functions.stream_context, "cuStreamGetCtx");
  require(functions.stream_is_capturing, "cuStreamIsCapturing");
  require(functions.device_attribute, "cuDeviceGetAttribute");
  require(functions.memory_operations, "cuStreamBatchMemOp");
  require(functions.pointer_attributes, "cuPointerGetAttributes");
  find(functions.stream_device, "cuStreamGetDevice", 12080);
  return functions;
}

}  // namespace

void* driver_function(const char* name) {
  constexpr int oldest_supported = 12000;
  void* const function = entry_point(name, oldest_supported);
  if (function == nullptr) throw Error(fmt::format("twinmem: the NVIDIA driver has no {}", name));
  return function;
}

const Driver& driver() {
  static const Driver functions = load();
  return functions;
}

void check_driver(std::string_view name, CUresult result) {
  if (result != CUDA_SUCCESS)
    throw Error(fmt::format("twinmem: {} failed with the driver's error {}", name, static_cast<int>(result)));
}

CUdevice handle_of(int device) {
  CUdevice handle = 0;
  check_driver("cuDeviceGet", driver().device_handle(&handle, device));
  return handle;
}

}  // namespace twinmem::detail::cuda
