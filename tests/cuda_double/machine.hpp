// A double of the CUDA runtime that allows only what CUDA documents, and is as unhelpful as it may be:
// work runs late, a graph's later branches run first, handles are reused, and device 1 aligns to just 256
// bytes.
#pragma once

#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>

#include <array>
#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include <cstdlib>
#include <thread>
#include "sim/address_space.hpp"
#include "sim/capture.hpp"
#include "sim/scheduler.hpp"

namespace cuda_double {
struct Capture;
}

struct CUgraphNode_st {
  CUgraph_st* graph;
  std::vector<CUgraphNode_st*> dependencies;
  twinmem::detail::Scheduler::Step step = {};
};

struct CUgraph_st {
  int number;
  std::list<CUgraphNode_st> nodes = {};
  std::vector<std::shared_ptr<void>> user_objects = {};
};

struct CUevent_st {
  int device;
  twinmem::detail::Scheduler::Point point;
  std::shared_ptr<cuda_double::Capture> capture = {};
  twinmem::detail::Capture::Past past = {};
  std::vector<cudaGraphNode_t> last_nodes = {};
};

namespace cuda_double {

/// Set before the first call.
struct Platform {
  cudaError_t start_up = cudaSuccess;
  int driver_version = CUDART_VERSION;
  bool concurrent_managed_access = true;
  bool pageable_access = std::getenv("TEST_SYSTEM_MEMORY") != nullptr;
  bool host_page_tables = pageable_access;
  bool host_register = true;
  bool host_register_attribute = true;  ///< a virtual machine may claim it, and then refuse
  bool free_waits = true;
  bool lists_nodes_backwards = false;
  int taken_device = -1;                   ///< another process holds it in exclusive mode
  std::string_view missing_function = {};  ///< of the driver
};
Platform& platform();

struct Capture {
  twinmem::detail::Capture steps;
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  int device;
  std::unique_ptr<CUgraph_st> graph;
  /// What each stream's next node depends on, by the stream's id.
  std::map<std::uint64_t, std::vector<cudaGraphNode_t>> last_nodes = {};
  bool invalidated = false;
};

struct Stream {
  std::shared_ptr<twinmem::detail::Scheduler::Queue> queue;
  std::shared_ptr<Capture> capture;
};

struct Machine {
  static constexpr int devices = 2;
  static constexpr std::size_t capacity = std::size_t{4} << 30U;

  twinmem::detail::AddressSpace memory{devices, capacity};
  twinmem::detail::Scheduler scheduler{0};
  std::atomic<cudaError_t> sticky = cudaSuccess;
  std::array<std::atomic<bool>, devices> has_context = {};
  std::atomic<int> prefetches = 0;
  std::atomic<int> batches = 0;
  std::atomic<int> registrations = 0;
  std::atomic<std::size_t> pageable_bytes_copied = 0;
  std::atomic<int> graphs = 0;
  std::atomic<int> open_ranges = 0;
  std::mutex mutex;
  std::vector<std::string> ranges;
  /// What was set and not unset, and for which device; -1 is the host.
  std::set<std::pair<cudaMemoryAdvise, int>> advice;
  std::map<cudaStream_t, Stream> streams;
  std::set<std::shared_ptr<Capture>> captures;
};
Machine& machine();
/// The device of the thread's context. It starts with none, which the runtime reports as device 0.
std::optional<int>& current_context();
inline int current_device() { return current_context().value_or(0); }

/// Runs one API call: it keeps the last-error slot, repeats a sticky error, and aborts on a call from a host
/// function or after teardown.
cudaError_t call_without_context(const std::function<cudaError_t()>& body);
/// The same, after giving a thread with no context that of device 0.
cudaError_t call(const std::function<cudaError_t()>& body);

/// Null if there is none.
Stream* find_stream(cudaStream_t handle);
/// As `call`, for a stream that must exist.
cudaError_t call_on(cudaStream_t handle, const std::function<cudaError_t(Stream&)>& body);
/// For calls that are not allowed during capture, and break it.
cudaError_t call_outside_capture(cudaStream_t handle, const std::function<cudaError_t(Stream&)>& body);

/// For calls that invalidate the captures which this thread's mode makes it answer to.
cudaError_t call_unsafely(const std::function<cudaError_t()>& body);
/// Spoils them all, and says whether there were any.
bool invalidate_captures_on(int device);
cudaError_t submit(Stream& stream, std::function<void()> work);
cudaError_t submit_step(Stream& stream, twinmem::detail::Scheduler::Step step);
/// The stream must be the current device's. A kernel that cannot reach an address ruins the context.
cudaError_t launch(cudaStream_t handle, const std::vector<const void*>& addresses,
                   std::function<void()> work);

}  // namespace cuda_double
