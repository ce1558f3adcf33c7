#include "cuda/calls.hpp"

#include <vector>

namespace twinmem::detail::cuda {
namespace {

void copy_each(std::span<const Copy> copies, cudaStream_t stream) {
  for (const Copy& copy : copies) {
    submit("cudaMemcpyAsync",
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
  submit("cudaMemcpyBatchAsync", [&] {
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
