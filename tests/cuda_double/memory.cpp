// Memory, copies, and the backend's kernels.
#include <array>
#include <cstring>

#include "base/box_operations.hpp"
#include "cuda/kernels.hpp"
#include "machine.hpp"

using namespace cuda_double;  // NOLINT(google-build-using-namespace)
using twinmem::MemoryType;
using twinmem::detail::Space;

namespace {

MemoryType type_of(const void* address) { return machine().memory.locate(address).type; }

bool takes_hints(const void* address) {
  return type_of(address) == MemoryType::Unified ||
         (type_of(address) == MemoryType::Pageable && platform().pageable_access);
}

cudaError_t take(Space space, void** memory, std::size_t bytes) {
  return call_unsafely([&] {
    if (memory == nullptr) return cudaErrorInvalidValue;
    if (bytes == 0) return *memory = nullptr, cudaSuccess;
    *memory = machine().memory.allocate(space, bytes, current_device(), current_device() == 1 ? 256 : 0);
    return *memory == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
  });
}

cudaError_t give_back(void* memory, bool host) {
  return call_unsafely([&] {
    if (memory == nullptr) return cudaSuccess;
    if (platform().free_waits) machine().scheduler.wait_device(current_device());
    if (host != (type_of(memory) == MemoryType::Pinned)) return cudaErrorInvalidValue;
    return machine().memory.deallocate(memory) ? cudaSuccess : cudaErrorInvalidValue;
  });
}

cudaError_t copy(Stream& stream, void* to, const void* from, std::size_t bytes) {
  if (!machine().memory.is_uniform(to, bytes) || !machine().memory.is_uniform(from, bytes))
    return cudaErrorInvalidValue;
  if (type_of(to) == MemoryType::Pageable || type_of(from) == MemoryType::Pageable)
    machine().pageable_bytes_copied += bytes;
  if (type_of(from) == MemoryType::Pageable) {  // read at once, delivered late
    const auto* const first = static_cast<const char*>(from);
    return submit(stream, [to, staged = std::vector(first, first + bytes)] {
      std::memcpy(to, staged.data(), staged.size());
    });
  }
  return submit(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t advise(const void* memory, cudaMemoryAdvise advice, int device) {
  return call([&] {
    if (!takes_hints(memory)) return cudaErrorInvalidValue;
    if (!platform().concurrent_managed_access) return cudaErrorInvalidDevice;
    const std::scoped_lock lock(machine().mutex);
    if (advice % 2 == 1) machine().advice.emplace(advice, device);
    std::erase_if(machine().advice, [&](const auto& set) {
      return set.first + 1 == advice && (advice != cudaMemAdviseUnsetAccessedBy || set.second == device);
    });
    return cudaSuccess;
  });
}

cudaError_t prefetch(const void* memory, cudaStream_t stream) {
  return call_on(stream, [&](Stream&) {
    if (!platform().concurrent_managed_access) return cudaErrorInvalidDevice;
    ++machine().prefetches;
    return takes_hints(memory) ? cudaSuccess : cudaErrorInvalidValue;
  });
}

}  // namespace

cudaError_t cuda_double::launch(cudaStream_t handle, const std::vector<const void*>& addresses,
                                std::function<void()> work) {
  return call_on(handle, [&](Stream& stream) {
    if (stream.queue->device() != current_device()) return cudaErrorInvalidResourceHandle;
    for (const void* address : addresses) {
      const auto [type, device] = machine().memory.locate(address);
      if ((type == MemoryType::Pageable && !platform().pageable_access) ||
          (type == MemoryType::Device && device != current_device())) {
        return submit(stream, [] { machine().sticky = cudaErrorIllegalAddress; });
      }
    }
    return submit(stream, std::move(work));
  });
}

// NOLINTBEGIN(readability-identifier-naming)

cudaError_t cudaMalloc(void** memory, std::size_t bytes) { return take(Space::Device, memory, bytes); }

cudaError_t cudaMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes) {
  return call([&] {
    *total_bytes = Machine::capacity;
    *free_bytes = Machine::capacity - machine().memory.used_bytes(current_device());
    return cudaSuccess;
  });
}

cudaError_t cudaMallocManaged(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return take(Space::Unified, memory, bytes);
}

cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return take(Space::Pinned, memory, bytes);
}

cudaError_t cudaFree(void* memory) { return give_back(memory, false); }

cudaError_t cudaFreeHost(void* memory) { return give_back(memory, true); }

cudaError_t cudaHostRegister(void* memory, std::size_t bytes, unsigned /*flags*/) {
  return call_unsafely([&] {
    if (!platform().host_register) return cudaErrorNotSupported;
    ++machine().registrations;
    const bool done = machine().memory.pin(memory, bytes) == twinmem::detail::Pinning::Done;
    return done ? cudaSuccess : cudaErrorHostMemoryAlreadyRegistered;
  });
}

cudaError_t cudaHostUnregister(void* memory) {
  return call_unsafely([&] { return machine().memory.unpin(memory) ? cudaSuccess : cudaErrorInvalidValue; });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return call([&] {
    const auto [type, device] = machine().memory.locate(address);
    *attributes = {cudaMemoryTypeUnregistered, device};
    if (type == MemoryType::Pinned) attributes->type = cudaMemoryTypeHost;
    if (type == MemoryType::Device) attributes->type = cudaMemoryTypeDevice;
    if (type == MemoryType::Unified) attributes->type = cudaMemoryTypeManaged;
    return cudaSuccess;
  });
}

/// It names the whole allocation, whatever address in it is given.
cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* memory) {
  return call([&] {
    const auto mapping = machine().memory.mapping_of(memory);
    if (!mapping || mapping->location.type != MemoryType::Device) return cudaErrorInvalidValue;
    std::memcpy(handle, &mapping->begin, sizeof mapping->begin);
    return cudaSuccess;
  });
}

cudaError_t cudaIpcOpenMemHandle(void** /*memory*/, cudaIpcMemHandle_t /*handle*/, unsigned /*flags*/) {
  return call([] { return cudaErrorNotSupported; });
}

cudaError_t cudaIpcCloseMemHandle(void* /*memory*/) {
  return call([] { return cudaErrorNotSupported; });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const cudaError_t status = call_on(stream, [&](Stream& found) { return copy(found, to, from, bytes); });
  if (status != cudaSuccess || type_of(to) != MemoryType::Pageable) return status;
  return call_outside_capture(stream, [](Stream& found) {
    return machine().scheduler.wait(machine().scheduler.end_of(found.queue)), cudaSuccess;
  });
}

cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                              std::size_t width, std::size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  cudaError_t status =
      call([&] { return width > to_pitch || width > from_pitch ? cudaErrorInvalidValue : cudaSuccess; });
  for (std::size_t row = 0; row < height && status == cudaSuccess; ++row) {
    status = cudaMemcpyAsync(static_cast<char*>(to) + (row * to_pitch),
                             static_cast<const char*>(from) + (row * from_pitch), width, kind, stream);
  }
  return status;
}

#if CUDART_VERSION >= 13000

cudaError_t cudaMemPrefetchAsync(const void* memory, std::size_t /*bytes*/, cudaMemLocation /*location*/,
                                 unsigned /*flags*/, cudaStream_t stream) {
  return prefetch(memory, stream);
}

cudaError_t cudaMemAdvise(const void* memory, std::size_t /*bytes*/, cudaMemoryAdvise advice,
                          cudaMemLocation location) {
  return advise(memory, advice, location.type == cudaMemLocationTypeHost ? -1 : location.id);
}

cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from, const std::size_t* bytes,
                                 std::size_t count, cudaMemcpyAttributes* /*attributes*/,
                                 std::size_t* /*first_indices*/, std::size_t /*attribute_count*/,
                                 cudaStream_t stream) {
  return call_on(stream, [&](Stream& found) {
    if (stream == nullptr || stream == cudaStreamLegacy) return cudaErrorInvalidValue;
    if (found.capture) return cudaErrorStreamCaptureUnsupported;  // and the graph stays valid without it
    ++machine().batches;
    cudaError_t status = cudaSuccess;
    for (std::size_t i = 0; i < count && status == cudaSuccess; ++i)
      status = copy(found, to[i], from[i], bytes[i]);
    return status;
  });
}

#else

cudaError_t cudaMemAdvise(const void* memory, std::size_t /*bytes*/, cudaMemoryAdvise advice, int device) {
  return advise(memory, advice, device);
}

cudaError_t cudaMemPrefetchAsync(const void* memory, std::size_t /*bytes*/, int /*device*/,
                                 cudaStream_t stream) {
  return prefetch(memory, stream);
}

#endif

// NOLINTEND(readability-identifier-naming)

namespace twinmem::detail::cuda {

cudaError_t launch_copies(std::span<const Copy> copies, cudaStream_t stream) {
  if (copies.size() > max_copies_per_launch) return cudaErrorInvalidValue;
  std::vector<const void*> addresses;
  for (const Copy& piece : copies) addresses.insert(addresses.end(), {piece.to, piece.from});
  return launch(stream, addresses, [list = std::vector(copies.begin(), copies.end())] {
    for (const Copy& piece : list) std::memcpy(piece.to, piece.from, piece.bytes);
  });
}

cudaError_t launch_box(const BoxCopy& box, void* to, void* from, cudaStream_t stream) {
  return launch(stream, {to, from}, [=] { copy_on_host(box, std::array{to, from}); });
}

cudaError_t launch_boxes(const BoxTable& table, std::span<void* const> bases, cudaStream_t stream) {
  std::vector<const void*> reached = {table.boxes};
  if (table.completion) {
    if (!kernel_writes_flag(table)) return cudaErrorInvalidValue;
    reached.insert(reached.end(), {table.completion.step.flag, table.completion.counter});
  }
  return launch(stream, reached,
                [=, addresses = std::vector(bases.begin(), bases.end())] { copy_on_host(table, addresses); });
}

cudaError_t launch_reduction(const RowReduction& reduction, std::size_t /*values*/,
                             std::span<void* const> bases, cudaStream_t stream) {
  return launch(stream, {reduction.boxes}, [=, addresses = std::vector(bases.begin(), bases.end())] {
    reduce_share(reduction, addresses.data(), 0, 1);
  });
}

cudaError_t launch_packing(Packing direction, std::span<const PackJob> jobs, cudaStream_t stream) {
  return launch(stream, {jobs.front().packed}, [direction, list = std::vector(jobs.begin(), jobs.end())] {
    for (const PackJob& job : list) pack_on_host(direction, job);
  });
}

cudaError_t launch_command(const ArenaCommand& command, cudaStream_t stream) {
  return launch(stream, {command.memory()}, [command] { command.run(); });
}

cudaError_t launch_pass(const FieldPass& pass, cudaStream_t stream) {
  return launch(stream, {pass.reductions[0].partial}, [pass] { run_pass_on_host(pass); });
}

cudaError_t launch_partition(const Partition& partition, cudaStream_t stream) {
  return launch(stream, {}, [partition] { run_partition_on_host(partition); });
}

cudaError_t launch_fill(void* to, std::size_t bytes, std::span<const std::byte> pattern,
                        cudaStream_t stream) {
  return launch(stream, {to},
                [=, value = std::vector(pattern.begin(), pattern.end())] { fill_on_host(to, bytes, value); });
}

cudaError_t launch_signal(const RoundSignal& signal, cudaStream_t stream) {
  return launch(stream, {signal.rounds, signal.begun, signal.aborted}, [signal] { signal.run(); });
}

/// Only bound exchanges build graphs, and no test runs those on this double.
std::unique_ptr<GraphBuilder> make_graph_builder(cudaGraph_t /*graph*/) { std::abort(); }

cudaError_t load_kernels() {
  return call([] { return cudaSuccess; });
}

}  // namespace twinmem::detail::cuda
