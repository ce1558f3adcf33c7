// The driver's functions, each with the signatures that cudaTypedefs.h gives it in each version.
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

constexpr int invalid_context = 201;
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

int stream_is_capturing(cudaStream_t handle, int* status) {
  const bool default_stream =
      handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread;
  if (default_stream && !current_context()) return invalid_context;
  if (machine().sticky != cudaSuccess) return machine().sticky;
  const Stream* const stream = find_stream(handle);
  if (stream == nullptr) return invalid_handle;
  const std::scoped_lock lock(machine().mutex);
  return *status = stream->capture != nullptr ? 1 : 0, 0;
}

int stream_device(cudaStream_t handle, int* device) {
  Stream* const stream = find_stream(handle);
  if (stream == nullptr) return invalid_handle;
  if (stream->capture != nullptr) stream->capture->spoilt = true;
  return device_get(device, stream->queue->device());
}

int record_context(CUctx_st* context, cudaEvent_t event) {
  constexpr int capture_unsupported = 900;
  if (context == nullptr) return invalid_context;
  if (context->device != event->device) return invalid_handle;
  if (spoil_captures_on(context->device)) return capture_unsupported;
  event->capture.reset();
  event->point = machine().scheduler.end_of_device(context->device);
  return 0;
}

int device_attribute(int* value, int attribute, int /*device*/) {
  constexpr int can_use_64_bit_stream_mem_ops = 122;
  return *value = attribute == can_use_64_bit_stream_mem_ops ? 1 : 0, 0;
}

/// The waits and writes of `CUstreamBatchMemOpParams`.
union BatchOperation {
  struct {
    int operation;
    unsigned long long address;
    std::uint64_t value;
    unsigned flags;
    unsigned long long alias;
  } use;
  std::array<std::uint64_t, 6> pad;
};

int batch_operations(cudaStream_t handle, unsigned count, const BatchOperation* operations,
                     unsigned /*flags*/) {
  constexpr int write_32 = 2;
  constexpr int wait_64 = 4;
  constexpr int write_64 = 5;
  Stream* const stream = find_stream(handle);
  if (stream == nullptr) return invalid_handle;
  for (const BatchOperation& each : std::span(operations, count)) {
    const auto use = each.use;                                         // NOLINT(*-union-access)
    auto* const word = reinterpret_cast<std::uint64_t*>(use.address);  // NOLINT(*-int-to-ptr)
    if (use.flags != 0 || machine().memory.locate(word).type == twinmem::MemoryType::Pageable) return 1;
    if (use.operation == wait_64) {
      submit_step(*stream, {.allowed = [=] { return std::atomic_ref(*word).load() >= use.value; }});
    } else if (use.operation == write_64) {
      submit(*stream, [=] { std::atomic_ref(*word).store(use.value); });
    } else if (use.operation == write_32) {
      submit(*stream, [=] { std::memcpy(word, &use.value, 4); });
    } else {
      return 1;
    }
  }
  return 0;
}

int get_address(const char* name, void** entry, int version, unsigned long long /*flags*/, int* /*result*/) {
  struct Version {
    std::string_view name;
    int since;
    void* function;
  };
  const auto address = [](auto* function) { return reinterpret_cast<void*>(function); };
  const std::array<Version, 12> oldest_first = {
      {{"cuDeviceGet", 2000, address(device_get)},
       {"cuDeviceGetAttribute", 2000, address(device_attribute)},
       {"cuCtxGetCurrent", 4000, address(get_current)},
       {"cuCtxSetCurrent", 4000, address(set_current)},
       {"cuDevicePrimaryCtxGetState", 7000, address(primary_state)},
       {"cuStreamGetCtx", 9020, address(stream_context)},
       {"cuStreamIsCapturing", 10000, address(stream_is_capturing)},
       {"cuStreamBatchMemOp", 11070, address(batch_operations)},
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
