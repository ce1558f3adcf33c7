// Defines the functions that the double exports. Where there is a toolkit, the compiler checks them against
// the real <cuda.h>.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "machine.hpp"

// The real header gives these names to newer functions.

#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset
#undef cuEventElapsedTime

using namespace libcuda_double;  // NOLINT(google-build-using-namespace)

namespace {

template <class Body>
CUresult call(const Body& body) {
  const std::scoped_lock lock(machine().mutex);
  return body();
}

template <class Body>
CUresult call_in_context(const Body& body) {
  return call([&] {
    if (current_context() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    if (current_context()->id == 0) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return current_context()->has_failed ? CUDA_ERROR_LAUNCH_FAILED : body();
  });
}

template <class Body>
CUresult call_unsafely(const Body& body) {
  return call_in_context(
      [&] { return machine().breaks_captures() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : body(); });
}

CUresult wait_and_free(CUdeviceptr memory, bool is_pinned) {
  return call([&] {
    if (machine().breaks_captures()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (memory == 0) return CUDA_SUCCESS;
    const Allocation* const allocation = machine().find(memory);
    if (allocation == nullptr) return CUDA_ERROR_INVALID_VALUE;
    if (std::getenv("TEST_FREE_DOES_NOT_WAIT") == nullptr || allocation->bytes > mib) {
      machine().wait_for(allocation->mapping->context);
      if (current_context() != nullptr) machine().wait_for(current_context());
    }
    return allocation->mapping->context->has_failed ? CUDA_ERROR_LAUNCH_FAILED
                                                    : machine().free(memory, is_pinned);
  });
}

bool is_pageable(CUdeviceptr address) { return machine().find(address) == nullptr; }

bool fits(CUdeviceptr address, std::size_t bytes) {
  const Allocation* const allocation = machine().find(address);
  return allocation == nullptr || address - allocation->start + bytes <= allocation->bytes;
}

CUresult copy(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream handle, bool blocks) {
  return call_in_context([&] {
    if (!fits(to, bytes) || !fits(from, bytes)) return CUDA_ERROR_INVALID_VALUE;
    CUstream stream = machine().stream(handle);
    machine().submit(stream, [=] { std::memcpy(pointer(to), pointer(from), bytes); });
    if (blocks || is_pageable(to) || is_pageable(from)) Machine::run(stream);
    return CUDA_SUCCESS;
  });
}

CUdeviceptr address_of(const void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

void get_attribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  constexpr Mapping no_mapping = {};
  const Allocation* const found = machine().find(address);
  const Allocation allocation = found != nullptr ? *found : Allocation{0, 0, 0, &no_mapping};
  const Mapping& mapping = *allocation.mapping;
  // NOLINTNEXTLINE(bugprone-sizeof-expression)
  const auto give = [&](auto result) { std::memcpy(value, &result, sizeof result); };
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return give(mapping.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return give(found == nullptr    ? 0
                  : mapping.is_pinned ? int{CU_MEMORYTYPE_HOST}
                                      : int{CU_MEMORYTYPE_DEVICE});
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return give(found == nullptr || mapping.is_pinned ? address : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return give(allocation.synchronizes ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return give(allocation.id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return give(0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return give(found != nullptr ? mapping.context->device : -2);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return give(allocation.start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return give(allocation.bytes);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return give(mapping.bytes);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return give(mapping.start);
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return give(mapping.id);
    default:
      std::abort();
  }
}

/// Runs `body` with the allocation that holds the address.
template <class Body>
CUresult call_on_allocation(CUdeviceptr address, CUresult if_unknown, const Body& body) {
  return call([&] {
    Allocation* const allocation = machine().find(address);
    return allocation == nullptr ? if_unknown : (body(*allocation), CUDA_SUCCESS);
  });
}

CUctx_st& primary_context(CUdevice device) {
  return machine().primary_contexts.at(static_cast<std::size_t>(device));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  if (attribute != CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES) std::abort();
  return *value = std::getenv("TEST_SYSTEM_MEMORY") != nullptr ? 1 : 0, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call([&] {
    *context = &primary_context(device);
    ++(*context)->references;
    return machine().start(**context, device), CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call([&] {
    if (--primary_context(device).references == 0) machine().destroy(primary_context(device));
    return CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return call([&] { return machine().destroy(primary_context(device)), CUDA_SUCCESS; });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* /*flags*/, int* active) {
  return call([&] { return *active = primary_context(device).id != 0 ? 1 : 0, CUDA_SUCCESS; });
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned /*flags*/, CUdevice device) {
  return call([&] {
    current_context() = *context = &machine().other_contexts.emplace_back();
    return machine().start(**context, device), CUDA_SUCCESS;
  });
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  if (current_context() == context) current_context() = nullptr;
  return call([&] { return machine().destroy(*context), CUDA_SUCCESS; });
}

CUresult cuCtxGetCurrent(CUcontext* context) { return *context = current_context(), CUDA_SUCCESS; }

CUresult cuCtxSetCurrent(CUcontext context) { return current_context() = context, CUDA_SUCCESS; }

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return call_in_context([&] { return *id = context->id, CUDA_SUCCESS; });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call_in_context([&] { return *device = current_context()->device, CUDA_SUCCESS; });
}

CUresult cuMemAlloc_v2(CUdeviceptr* memory, std::size_t bytes) {
  return call_unsafely([&] { return machine().allocate(memory, bytes, false, 0); });
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* memory, std::size_t* pitch, std::size_t width, std::size_t height,
                            unsigned /*element_bytes*/) {
  *pitch = (width + 511) / 512 * 512;
  return call_unsafely([&] { return machine().allocate(memory, *pitch * height, false, 0); });
}

CUresult cuMemAllocAsync(CUdeviceptr* memory, std::size_t bytes, CUstream /*stream*/) {
  return call_in_context([&] { return machine().allocate(memory, bytes, false, 1); });
}

CUresult cuMemHostAlloc(void** memory, std::size_t bytes, unsigned flags) {
  CUdeviceptr address = 0;
  const CUresult result = call_unsafely([&] { return machine().allocate(&address, bytes, true, flags); });
  return *memory = pointer(address), result;
}

CUresult cuMemFree_v2(CUdeviceptr memory) { return wait_and_free(memory, false); }

CUresult cuMemFreeHost(void* memory) { return wait_and_free(address_of(memory), true); }

CUresult cuMemFreeAsync(CUdeviceptr memory, CUstream stream) {
  return call_on_allocation(memory, CUDA_ERROR_INVALID_VALUE, [&](Allocation&) {
    machine().submit(machine().stream(stream), [=] { machine().free(memory, false); });
  });
}

CUresult cuMemGetInfo_v2(std::size_t* free_bytes, std::size_t* total_bytes) {
  *total_bytes = capacity;
  return call_in_context(
      [&] { return *free_bytes = machine().free_bytes(current_context()->device), CUDA_SUCCESS; });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  return call([&] {
    for (unsigned i = 0; i < count; ++i) get_attribute(values[i], attributes[i], address);
    return CUDA_SUCCESS;
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return call_on_allocation(address, CUDA_ERROR_INVALID_VALUE,
                            [&](Allocation&) { get_attribute(value, attribute, address); });
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute /*attribute*/, CUdeviceptr address) {
  return call_on_allocation(address, CUDA_ERROR_INVALID_VALUE, [&](Allocation& found) {
    found.synchronizes = *static_cast<const int*>(value) != 0;
  });
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* start, std::size_t* bytes, CUdeviceptr address) {
  return call_on_allocation(address, CUDA_ERROR_NOT_FOUND,
                            [&](Allocation& found) { *start = found.start, *bytes = found.bytes; });
}

CUresult cuMemHostGetFlags(unsigned* flags, void* memory) {
  return call_on_allocation(address_of(memory), CUDA_ERROR_INVALID_VALUE,
                            [&](Allocation& found) { *flags = found.mapping->flags; });
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr memory) {
  return call_on_allocation(memory, CUDA_ERROR_INVALID_VALUE,
                            [&](Allocation& found) { std::memcpy(handle, &found.id, sizeof found.id); });
}

CUresult cuMemsetD8Async(CUdeviceptr memory, unsigned char value, std::size_t bytes, CUstream stream) {
  return call_in_context([&] {
    if (is_pageable(memory) || !fits(memory, bytes)) return CUDA_ERROR_INVALID_VALUE;
    return machine().submit(machine().stream(stream), [=] { std::memset(pointer(memory), value, bytes); }),
           CUDA_SUCCESS;
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return copy(to, from, bytes, stream, false);
}

CUresult cuMemcpyAsync_ptsz(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return copy(to, from, bytes, stream != nullptr ? stream : CU_STREAM_PER_THREAD, false);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, std::size_t bytes) {
  return copy(to, address_of(from), bytes, CU_STREAM_LEGACY, true);
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, std::size_t bytes) {
  return copy(address_of(to), from, bytes, CU_STREAM_LEGACY, true);
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return call_in_context(
      [&] { return *stream = machine().create_stream(flags == CU_STREAM_DEFAULT), CUDA_SUCCESS; });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return call_unsafely([&] { return Machine::run(machine().stream(stream)), CUDA_SUCCESS; });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return call_in_context([&] { return *id = address_of(machine().stream(stream)), CUDA_SUCCESS; });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return call_in_context(
      [&] { return machine().submit(machine().stream(stream), [=] { function(data); }), CUDA_SUCCESS; });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return call_in_context([&] { return *event = &machine().events.emplace_back(), CUDA_SUCCESS; });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  return call_in_context([&] {
    CUstream stream = machine().stream(handle);
    return *event = {stream, stream->finished + stream->work.size()}, CUDA_SUCCESS;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return call_unsafely([&] {
    if (event->stream != nullptr) Machine::run(machine().stream(event->stream), event->position);
    return CUDA_SUCCESS;
  });
}

/// Each piece of work between the events counts as a millisecond.
CUresult cuEventElapsedTime(float* milliseconds, CUevent begin, CUevent end) {
  return call_unsafely([&] {
    if (machine().stream(end->stream)->finished < end->position) return CUDA_ERROR_NOT_READY;
    return *milliseconds = static_cast<float>(end->position - begin->position), CUDA_SUCCESS;
  });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return call([&] {
    return machine().events.remove_if([&](const CUevent_st& each) { return &each == event; }) == 1
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_HANDLE;
  });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return call_in_context([&] {
    stream->is_capturing = true;
    stream->mode = mode;
    return stream->capturing_thread = std::this_thread::get_id(), CUDA_SUCCESS;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* /*graph*/) {
  return call_in_context([&] {
    stream->is_capturing = false;
    return std::exchange(stream->is_invalidated, false) ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                                                        : CUDA_SUCCESS;
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return call_in_context([&] {
    *status = machine().stream(stream)->is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                     : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return std::swap(*mode, capture_mode()), CUDA_SUCCESS;
}

/// Stands for a kernel that faults.
void fail_current_context() { current_context()->has_failed = true; }

// CUDA 14 is imagined to have a `cuMemAlloc` with one more parameter.
CUresult cuMemAlloc_v3(unsigned /*flags*/, CUdeviceptr* memory, std::size_t bytes) {
  return cuMemAlloc_v2(memory, bytes);
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
