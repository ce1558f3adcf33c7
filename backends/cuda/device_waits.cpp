#include "cuda/device_waits.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <memory>
#include <string>
#include <thread>

#include <fmt/format.h>

namespace twinmem::detail::cuda {
namespace {

constexpr std::size_t token_bytes = 256;

/// False if there is no room for the allocation.
bool allocate_and_free() {
  void* token = nullptr;
  if (check("cudaMalloc", [&] { return cudaMalloc(&token, token_bytes); }, {cudaErrorMemoryAllocation}) !=
      cudaSuccess) {
    return false;
  }
  check("cudaFree", [&] { return cudaFree(token); });
  return true;
}

/// CUDA says only that `cudaFree` may wait, so this tries it, behind a host function that takes a while.
bool freeing_waits() {
  void* keeper = nullptr;  // never freed, so that the driver keeps the block that tokens come from
  cudaStream_t stream = nullptr;
  if (!succeeds([&] { return cudaMalloc(&keeper, token_bytes); }) ||
      !succeeds([&] { return cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking); })) {
    return false;
  }
  std::atomic<bool> over = false;
  const auto linger = [](void* flag) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    *static_cast<std::atomic<bool>*>(flag) = true;
  };
  void* token = nullptr;
  const bool waited = succeeds([&] { return cudaMalloc(&token, token_bytes); }) &&
                      succeeds([&] { return cudaLaunchHostFunc(stream, linger, &over); }) &&
                      succeeds([&] { return cudaFree(token); }) && over;
  succeeds([&] { return cudaStreamSynchronize(stream); });
  succeeds([&] { return cudaStreamDestroy(stream); });
  return waited;
}

}  // namespace

void DeviceWaits::expect_captures() {
  if (graphs_seen_.exchange(true)) return;
  // A call that is already waiting spoils nothing, so this need only let each one get that far.
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(20);
  while (plain_calls_ != 0 && Clock::now() < deadline) std::this_thread::yield();
}

template <class Call>
bool DeviceWaits::unless_graphs_exist(const Call& call) {
  ++plain_calls_;
  const auto count_down = [](std::atomic<int>* calls) { --*calls; };
  const std::unique_ptr<std::atomic<int>, decltype(count_down)> counted(&plain_calls_, count_down);
  return no_graph_so_far() && call();
}

// A graph's number shows only in its printed form. If that cannot be read, a graph is taken to exist.
bool DeviceWaits::no_graph_so_far() {
  if (graphs_seen_) return false;
  const std::scoped_lock lock(mutex_);
  if (file_ < 0) file_ = memfd_create("twinmem-graph", MFD_CLOEXEC);
  const std::string path = fmt::format("/proc/self/fd/{}", file_);
  const std::string expected = fmt::format("\"graph_{}\"", own_graphs_ + 1);
  std::array<char, 128> text = {};
  if (cudaGraph_t graph = nullptr; succeeds([&] { return cudaGraphCreate(&graph, 0); })) {
    ++own_graphs_;
    if (!succeeds([&] { return cudaGraphDebugDotPrint(graph, path.c_str(), 0); }) ||
        pread(file_, text.data(), text.size() - 1, 0) < 0) {
      text = {};
    }
    succeeds([&] { return cudaGraphDestroy(graph); });
  }
  if (std::string_view(text.data()).find(expected) == std::string_view::npos) graphs_seen_ = true;
  return !graphs_seen_;
}

bool DeviceWaits::wait_by_freeing(int device) {
  Freeing& freeing = freeing_.at(static_cast<std::size_t>(device));
  std::call_once(freeing.tried, [&] { freeing.waits = freeing_waits(); });
  return freeing.waits && allocate_and_free();
}

void DeviceWaits::wait(int device) {
  const OnDevice scope(device);
  const auto synchronize = [] {
    return check("cudaDeviceSynchronize", [] { return cudaDeviceSynchronize(); }) == cudaSuccess;
  };
  if (!unless_graphs_exist(synchronize) && !wait_by_freeing(device)) synchronize();
}

void DeviceWaits::wait_as_free_does(int device) {
  const OnDevice scope(device);
  if (!wait_by_freeing(device)) wait(device);
}

bool DeviceWaits::record(cudaEvent_t event, int device) {
  if (exiting() || driver().record_context == nullptr) return false;
  const OnDevice scope(device);
  return unless_graphs_exist([&] { return record_device(event, device); });
}

}  // namespace twinmem::detail::cuda
