#include "cuda/device_waits.hpp"

#include <chrono>
#include <optional>
#include <thread>

namespace twinmem::detail::cuda {
namespace {

/// Returns null if there is no room.
void* allocate_small(Space space) {
  constexpr std::size_t bytes = 256;
  void* memory = nullptr;
  const auto allocate = [&] {
    return space == Space::Device ? cudaMalloc(&memory, bytes) : cudaHostAlloc(&memory, bytes, 0);
  };
  return check("a wait for the device", allocate, {cudaErrorMemoryAllocation}) == cudaSuccess ? memory
                                                                                              : nullptr;
}

cudaError_t free_small(Space space, void* memory) {
  return space == Space::Device ? cudaFree(memory) : cudaFreeHost(memory);
}

/// Frees `memory` behind a host function that takes 2 ms, and returns true if the free has waited for it. It
/// returns nothing if the host function could not be launched.
std::optional<bool> free_waits_for_host_function(Space space, void* memory) {
  std::atomic<bool> finished = false;
  const auto sleep = [](void* flag) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    *static_cast<std::atomic<bool>*>(flag) = true;
  };
  cudaStream_t stream = nullptr;
  const bool created = succeeds([&] { return cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking); });
  const bool launched = created && succeeds([&] { return cudaLaunchHostFunc(stream, sleep, &finished); });
  const bool waited = succeeds([&] { return free_small(space, memory); }) && finished;
  if (launched) succeeds([&] { return cudaStreamSynchronize(stream); });
  if (created) succeeds([&] { return cudaStreamDestroy(stream); });
  return launched ? std::optional(waited) : std::nullopt;
}

}  // namespace

bool DeviceWaits::wait_by_freeing(Space space, std::atomic<Answer>& freeing_waits) {
  if (freeing_waits == Answer::No) return false;
  void* const memory = allocate_small(space);
  if (memory == nullptr) return false;
  if (freeing_waits == Answer::Yes) {
    check("a wait for the device", [&] { return free_small(space, memory); });
    return true;
  }
  const std::optional<bool> waits = free_waits_for_host_function(space, memory);
  if (!waits) return false;
  // This allocation is never freed, so that the driver keeps the block from which the later ones come.
  if (*waits) allocate_small(space);
  freeing_waits = *waits ? Answer::Yes : Answer::No;
  return wait_by_freeing(space, freeing_waits);
}

void DeviceWaits::wait(int device) {
  const OnDevice scope(device);
  const auto index = static_cast<std::size_t>(device);
  if (wait_by_freeing(Space::Device, device_free_waits_.at(index))) return;
  if (wait_by_freeing(Space::Pinned, pinned_free_waits_.at(index))) return;
  check("cudaDeviceSynchronize", [] { return cudaDeviceSynchronize(); });
}

}  // namespace twinmem::detail::cuda
