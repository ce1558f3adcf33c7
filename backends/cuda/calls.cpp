#include "cuda/calls.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include <twinmem/error.hpp>

namespace twinmem::detail::cuda {

void watch_for_exit() {
  if (!exiting() && std::atexit([] { exit_begun = true; }) != 0) throw std::bad_alloc();
}

cudaError_t failed(std::string_view name, cudaError_t status, std::initializer_list<cudaError_t> expected) {
  // The failure has just replaced whatever the slot held, so clearing it hides nothing of the user's.
  if (status != cudaErrorNotReady) static_cast<void>(cudaGetLastError());
  if (std::ranges::find(expected, status) != expected.end()) return status;
  throw Error(
      fmt::format("twinmem: {} failed: {} ({})", name, cudaGetErrorString(status), cudaGetErrorName(status)));
}

OnDevice::OnDevice(int device, int device_count) {
  if (device_count == 1) return;
  int current = device;
  check("cudaGetDevice", [&] { return cudaGetDevice(&current); });
  if (current == device) return;
  check("cudaSetDevice", [&] { return cudaSetDevice(device); });
  restore_ = current;
}

OnDevice::~OnDevice() {
  if (restore_ >= 0) succeeds([&] { return cudaSetDevice(restore_); });
}

#if CUDART_VERSION >= 12080

int device_of_stream(cudaStream_t stream) {
  int device = 0;
  check("cudaStreamGetDevice", [&] { return cudaStreamGetDevice(stream, &device); });
  return device;
}

#else

namespace {

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  check(name, [&] {
    void* entry = nullptr;
    const cudaError_t status = cudaGetDriverEntryPoint(name, &entry, cudaEnableDefault, nullptr);
    if (status != cudaSuccess) return status;
    return reinterpret_cast<int (*)(Arguments...)>(entry)(arguments...) == 0 ? cudaSuccess
                                                                             : cudaErrorInvalidResourceHandle;
  });
}

}  // namespace

int device_of_stream(cudaStream_t stream) {
  int device = 0;
  if (stream == cudaStreamLegacy || stream == cudaStreamPerThread) {
    check("cudaGetDevice", [&] { return cudaGetDevice(&device); });
    return device;
  }
  void* context = nullptr;
  call_driver("cuStreamGetCtx", stream, &context);
  call_driver("cuCtxPushCurrent", context);
  call_driver("cuCtxGetDevice", &device);
  call_driver("cuCtxPopCurrent", &context);
  return device;
}

#endif

namespace {

void copy_each(std::span<const Copy> copies, cudaStream_t stream) {
  for (const Copy& copy : copies) {
    check("cudaMemcpyAsync",
          [&] { return cudaMemcpyAsync(copy.to, copy.from, copy.bytes, cudaMemcpyDefault, stream); });
  }
}

}  // namespace

#if CUDART_VERSION >= 13000

namespace {

cudaMemLocation location_of(std::optional<int> device) {
  cudaMemLocation location = {};
  location.type = device ? cudaMemLocationTypeDevice : cudaMemLocationTypeHost;
  location.id = device.value_or(0);
  return location;
}

}  // namespace

cudaError_t prefetch(const void* memory, std::size_t bytes, Side to, int device, cudaStream_t stream) {
  return cudaMemPrefetchAsync(
      memory, bytes, location_of(to == Side::Device ? std::optional(device) : std::nullopt), 0, stream);
}

cudaError_t advise(const void* memory, std::size_t bytes, cudaMemoryAdvise advice,
                   std::optional<int> device) {
  return cudaMemAdvise(memory, bytes, advice, location_of(device));
}

void copy_batch(std::span<const Copy> copies, cudaStream_t stream) {
  // The batch call rejects the legacy stream. Callers never batch during capture, which it also refuses.
  if (copies.size() < 4 || stream == cudaStreamLegacy) {
    copy_each(copies, stream);
    return;
  }
  std::vector<void*> to;
  std::vector<const void*> from;
  std::vector<std::size_t> bytes;
  for (const Copy& copy : copies) {
    to.push_back(copy.to);
    from.push_back(copy.from);
    bytes.push_back(copy.bytes);
  }
  cudaMemcpyAttributes attributes = {};
  attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  std::size_t first = 0;
  check("cudaMemcpyBatchAsync", [&] {
    return cudaMemcpyBatchAsync(to.data(), from.data(), bytes.data(), copies.size(), &attributes, &first, 1,
                                stream);
  });
}

#else

cudaError_t prefetch(const void* memory, std::size_t bytes, Side to, int device, cudaStream_t stream) {
  return cudaMemPrefetchAsync(memory, bytes, to == Side::Device ? device : cudaCpuDeviceId, stream);
}

cudaError_t advise(const void* memory, std::size_t bytes, cudaMemoryAdvise advice,
                   std::optional<int> device) {
  return cudaMemAdvise(memory, bytes, advice, device.value_or(cudaCpuDeviceId));
}

void copy_batch(std::span<const Copy> copies, cudaStream_t stream) { copy_each(copies, stream); }

#endif

}  // namespace twinmem::detail::cuda
