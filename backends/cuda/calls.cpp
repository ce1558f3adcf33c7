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

namespace {

/// Makes a call whose last parameter is a count. CUDA 13 has put a parameter for the edges' data before that.
template <class Call, class Count, class... Arguments>
cudaError_t without_edge_data(Call call, Count count, Arguments... first) {
#if CUDART_VERSION >= 13000
  return call(first..., nullptr, count);
#else
  return call(first..., count);
#endif
}

}  // namespace

std::vector<cudaGraphNode_t> full_dependencies_of(cudaGraphNode_t node) {
  std::vector<cudaGraphNode_t> nodes;
  std::size_t count = 0;
  const auto query = [&] {
    return without_edge_data(cudaGraphNodeGetDependencies, &count, node, nodes.data());
  };
  if (!succeeds(query) || count == 0) return {};
  nodes.resize(count);
  // The query fails with `cudaErrorLossyQuery` if an edge has data.
  if (!succeeds(query)) nodes.clear();
  return nodes;
}

void add_dependency(cudaGraph_t graph, cudaGraphNode_t from, cudaGraphNode_t to) {
  submit("cudaGraphAddDependencies",
         [&] { return without_edge_data(cudaGraphAddDependencies, std::size_t{1}, graph, &from, &to); });
}

}  // namespace twinmem::detail::cuda
