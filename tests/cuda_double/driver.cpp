// The driver's functions, each with the signatures that cudaTypedefs.h gives it in each version.
#include <cstdint>
#include <cstdlib>

#include "machine.hpp"

struct CUctx_st {  // NOLINT(readability-identifier-naming): CUDA's name
  int device;
};

namespace cuda_double {
namespace {

constexpr int invalid_handle = 400;
constexpr int first_device_handle = 70;  // nothing says that a CUdevice is the device's number

std::array<CUctx_st, Machine::devices> contexts = {{{0}, {1}}};

CUctx_st* context_of(int device) { return &contexts.at(static_cast<std::size_t>(device)); }

int device_get(int* handle, int device) { return *handle = first_device_handle + device, 0; }

int primary_state(int handle, unsigned* /*flags*/, int* active) {
  return *active = machine().has_context.at(static_cast<std::size_t>(handle - first_device_handle)) ? 1 : 0,
         0;
}

int get_current(CUctx_st** context) {
  return *context = current_context() ? context_of(*current_context()) : nullptr, 0;
}

int set_current(CUctx_st* context) {
  return current_context() = context == nullptr ? std::nullopt : std::optional(context->device), 0;
}

int stream_context(cudaStream_t handle, CUctx_st** context) {
  const Stream* const stream = find_stream(handle);
  if (stream == nullptr) return invalid_handle;
  return *context = context_of(stream->queue->device()), 0;
}

/// Whoever asked for this one by mistake would have it write through a stray third argument.
[[noreturn]] int stream_context_and_green_context(cudaStream_t /*handle*/, CUctx_st** /*context*/,
                                                  void** /*green*/) {
  std::abort();
}

int stream_device(cudaStream_t handle, int* device) {
  Stream* const stream = find_stream(handle);
  if (stream == nullptr) return invalid_handle;
  if (stream->capture != nullptr) stream->capture_broken = true;
  return device_get(device, stream->queue->device());
}

int record_context(CUctx_st* context, cudaEvent_t event) {
  constexpr int invalid_context = 201;
  constexpr int capture_unsupported = 900;
  if (context == nullptr) return invalid_context;
  if (context->device != event->device) return invalid_handle;
  bool capturing = false;
  {
    const std::scoped_lock lock(machine().mutex);
    for (auto& [handle, stream] : machine().streams) {
      if (stream.capture != nullptr && stream.queue->device() == context->device)
        capturing = stream.capture_broken = true;
    }
  }
  if (capturing) return capture_unsupported;
  event->point = machine().scheduler.end_of_device(context->device);
  return 0;
}

int get_address(const char* name, void** entry, int version, unsigned long long /*flags*/, int* /*result*/) {
  struct Version {
    std::string_view name;
    int since;
    void* function;
  };
  const auto address = [](auto* function) { return reinterpret_cast<void*>(function); };
  const std::array<Version, 9> oldest_first = {
      {{"cuDeviceGet", 2000, address(device_get)},
       {"cuCtxGetCurrent", 4000, address(get_current)},
       {"cuCtxSetCurrent", 4000, address(set_current)},
       {"cuDevicePrimaryCtxGetState", 7000, address(primary_state)},
       {"cuStreamGetCtx", 9020, address(stream_context)},
       {"cuGetProcAddress", 12000, address(get_address)},
       {"cuStreamGetCtx", 12050, address(stream_context_and_green_context)},
       {"cuCtxRecordEvent", 12050, address(record_context)},
       {"cuStreamGetDevice", 12080, address(stream_device)}}};
  *entry = nullptr;
  if (version > platform().driver_version) return 1;
  for (const Version& known : oldest_first) {
    if (known.name == name && known.since <= version && known.name != platform().missing_function)
      *entry = known.function;
  }
  return 0;
}

cudaError_t look_up(const char* name, void** entry, int version) {
  return call_without_context([&] {
    return get_address(name, entry, version, 0, nullptr) == 0 ? cudaSuccess : cudaErrorInvalidValue;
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
