// The driver's functions, each with the signatures that cudaTypedefs.h gives it in each version.
#include <cuda.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <span>

#include "machine.hpp"

struct CUctx_st {  // NOLINT(readability-identifier-naming): CUDA's name
  int device;
};

namespace cuda_double {
namespace {

constexpr int first_device_handle = 70;  // nothing says that a CUdevice is the device's number

std::array<CUctx_st, Machine::devices> contexts = {{{0}, {1}}};

CUcontext context_of(int device) { return &contexts.at(static_cast<std::size_t>(device)); }

CUresult device_get(CUdevice* handle, int device) {
  return *handle = first_device_handle + device, CUDA_SUCCESS;
}

CUresult primary_state(CUdevice handle, unsigned* /*flags*/, int* active) {
  return *active = machine().has_context.at(static_cast<std::size_t>(handle - first_device_handle)) ? 1 : 0,
         CUDA_SUCCESS;
}

CUresult get_current(CUcontext* context) {
  return *context = current_context() ? context_of(*current_context()) : nullptr, CUDA_SUCCESS;
}

CUresult set_current(CUcontext context) {
  return current_context() = context == nullptr ? std::nullopt : std::optional(context->device), CUDA_SUCCESS;
}

CUresult stream_context(CUstream handle, CUcontext* context) {
  const Stream* const stream = find_stream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return *context = context_of(stream->queue->device()), CUDA_SUCCESS;
}

/// Whoever asked for this one by mistake would have it write through a stray third argument.
[[noreturn]] CUresult stream_context_and_green_context(CUstream /*handle*/, CUcontext* /*context*/,
                                                       void** /*green*/) {
  std::abort();
}

CUresult stream_is_capturing(CUstream handle, CUstreamCaptureStatus* status) {
  const bool default_stream =
      handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread;
  if (default_stream && !current_context()) return CUDA_ERROR_INVALID_CONTEXT;
  if (machine().sticky != cudaSuccess) return static_cast<CUresult>(machine().sticky.load());
  const Stream* const stream = find_stream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  const std::scoped_lock lock(machine().mutex);
  return *status =
             stream->capture != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE,
         CUDA_SUCCESS;
}

CUresult stream_device(CUstream handle, CUdevice* device) {
  Stream* const stream = find_stream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (stream->capture != nullptr) stream->capture->invalidated = true;
  return device_get(device, stream->queue->device());
}

CUresult device_attribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  return *value = attribute == CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS ? 1 : 0, CUDA_SUCCESS;
}

// NOLINTBEGIN(*-union-access, *-int-to-ptr): the driver's type is a union, and holds addresses as integers
template <class Parameters>
CUresult submit_operation(Stream& stream, const Parameters& use) {
  auto* const word = reinterpret_cast<std::uint64_t*>(use.address);
  if (use.flags != 0 || machine().memory.locate(word).type == twinmem::MemoryType::Pageable)
    return CUDA_ERROR_INVALID_VALUE;
  if (use.operation == CU_STREAM_MEM_OP_WAIT_VALUE_64) {
    submit_step(stream, {.allowed = [=] { return std::atomic_ref(*word).load() >= use.value64; }});
  } else if (use.operation == CU_STREAM_MEM_OP_WRITE_VALUE_64) {
    submit(stream, [=] { std::atomic_ref(*word).store(use.value64); });
  } else if (use.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32) {
    submit(stream, [=] { std::memcpy(word, &use.value, sizeof(use.value)); });
  } else {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult batch_operations(CUstream handle, unsigned count, CUstreamBatchMemOpParams* operations,
                          unsigned /*flags*/) {
  Stream* const stream = find_stream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  for (const CUstreamBatchMemOpParams& each : std::span(operations, count)) {
    const CUresult result = each.operation == CU_STREAM_MEM_OP_WAIT_VALUE_64
                                ? submit_operation(*stream, each.waitValue)
                                : submit_operation(*stream, each.writeValue);
    if (result != CUDA_SUCCESS) return result;
  }
  return CUDA_SUCCESS;
}

/// For memory that it does not know, the driver succeeds and gives zeros.
CUresult pointer_attributes(unsigned count, CUpointer_attribute* attributes, void** values,
                            CUdeviceptr address) {
  const auto mapping = machine().memory.mapping_of(reinterpret_cast<void*>(address));
  for (unsigned i = 0; i < count; ++i) {
    std::uint64_t value = 0;
    if (mapping && attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) value = address;
    if (mapping && attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) value = mapping->begin;
    if (mapping && attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) value = mapping->end - mapping->begin;
    std::memcpy(values[i], &value, sizeof value);
  }
  return CUDA_SUCCESS;
}
// NOLINTEND(*-union-access, *-int-to-ptr)

CUresult get_address(const char* name, void** entry, int version, cuuint64_t /*flags*/,
                     CUdriverProcAddressQueryResult* /*result*/) {
  struct Version {
    std::string_view name;
    int since;
    void* function;
  };
  const auto address = [](auto* function) { return reinterpret_cast<void*>(function); };
  const std::array<Version, 13> oldest_first = {
      {{"cuDeviceGet", 2000, address(device_get)},
       {"cuDeviceGetAttribute", 2000, address(device_attribute)},
       {"cuCtxGetCurrent", 4000, address(get_current)},
       {"cuCtxSetCurrent", 4000, address(set_current)},
       {"cuDevicePrimaryCtxGetState", 7000, address(primary_state)},
       {"cuPointerGetAttributes", 7000, address(pointer_attributes)},
       {"cuStreamGetCtx", 9020, address(stream_context)},
       {"cuStreamIsCapturing", 10000, address(stream_is_capturing)},
       {"cuStreamBatchMemOp", 11070, address(batch_operations)},
       {"cuGetProcAddress", 12000, address(get_address)},
       {"cuStreamGetCtx", 12050, address(stream_context_and_green_context)},
       {"cuStreamGetDevice", 12080, address(stream_device)}}};
  *entry = nullptr;
  if (version > platform().driver_version) return CUDA_ERROR_INVALID_VALUE;
  for (const Version& known : oldest_first) {
    if (known.name == name && known.since <= version && known.name != platform().missing_function)
      *entry = known.function;
  }
  return CUDA_SUCCESS;
}

cudaError_t look_up(const char* name, void** entry, int version) {
  return call_without_context([&] {
    return get_address(name, entry, version, 0, nullptr) == CUDA_SUCCESS ? cudaSuccess
                                                                         : cudaErrorInvalidValue;
  });
}

}  // namespace
}  // namespace cuda_double

// NOLINTBEGIN(readability-identifier-naming)
#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** entry, unsigned version,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  return cuda_double::look_up(name, entry, static_cast<int>(version));
}
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** entry, unsigned long long /*flags*/,
                                    cudaDriverEntryPointQueryResult* /*result*/) {
  return cuda_double::look_up(name, entry, CUDART_VERSION);
}
#endif
// NOLINTEND(readability-identifier-naming)
