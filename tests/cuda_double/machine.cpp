// Errors, devices, streams and events.
#include "machine.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace cuda_double {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
thread_local bool in_host_function = false;
std::atomic<bool> torn_down = false;

[[noreturn]] void violation(const char* rule) {
  static_cast<void>(std::fputs(rule, stderr));
  std::abort();
}

cudaError_t enter_context(int device) {
  if (device < 0 || device >= Machine::devices) return cudaErrorInvalidDevice;
  if (device == platform().taken_device) return cudaErrorDevicesUnavailable;
  machine().has_context.at(static_cast<std::size_t>(device)) = true;
  current_context() = device;
  return cudaSuccess;
}

}  // namespace

Stream* find_stream(cudaStream_t handle) {
  static std::array<Stream, Machine::devices> legacy;
  thread_local std::array<Stream, Machine::devices> per_thread;
  const std::scoped_lock lock(machine().mutex);
  if (handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread) {
    Stream& stream =
        (handle == cudaStreamPerThread ? per_thread : legacy).at(static_cast<std::size_t>(current_device()));
    if (!stream.queue) stream.queue = machine().scheduler.create_queue(current_device());
    return &stream;
  }
  const auto found = machine().streams.find(handle);
  return found == machine().streams.end() ? nullptr : &found->second;
}

Platform& platform() {
  static Platform instance;
  return instance;
}

Machine& machine() {
  static Machine* const instance = [] {
    static_cast<void>(std::atexit([] { torn_down = true; }));
    return new Machine;
  }();
  return *instance;
}

std::optional<int>& current_context() {
  thread_local std::optional<int> device;
  return device;
}

cudaError_t call(const std::function<cudaError_t()>& body) {
  return call_without_context([&] {
    const cudaError_t status = current_context() ? cudaSuccess : enter_context(0);
    return status == cudaSuccess ? body() : status;
  });
}

cudaError_t call_without_context(const std::function<cudaError_t()>& body) {
  if (torn_down) violation("a CUDA call was made after the runtime's teardown\n");
  if (in_host_function) violation("a CUDA call was made from a host function\n");
  cudaError_t status = machine().sticky;
  if (status == cudaSuccess) status = platform().start_up;
  if (status == cudaSuccess) status = body();
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error = status;
  return status;
}

cudaError_t call_on(cudaStream_t handle, const std::function<cudaError_t(Stream&)>& body) {
  return call([&] {
    Stream* const stream = find_stream(handle);
    return stream == nullptr ? cudaErrorInvalidResourceHandle : body(*stream);
  });
}

cudaError_t call_outside_capture(cudaStream_t handle, const std::function<cudaError_t(Stream&)>& body) {
  return call_on(handle, [&](Stream& stream) {
    if (!stream.capture) return body(stream);
    stream.capture->invalidated = true;
    return cudaErrorStreamCaptureUnsupported;
  });
}

cudaError_t submit_step(Stream& stream, twinmem::detail::Scheduler::Step step) {
  if (stream.capture) {
    Capture& capture = *stream.capture;
    std::vector<cudaGraphNode_t>& last = capture.last_nodes[stream.queue->id()];
    last = {&capture.graph->nodes.emplace_back(CUgraphNode_st{capture.graph.get(), last, std::move(step)})};
    capture.steps.add(stream.queue->id(), {});
  } else {
    machine().scheduler.push(stream.queue, std::move(step));
  }
  return cudaSuccess;
}

cudaError_t submit(Stream& stream, std::function<void()> work) {
  return submit_step(stream, {std::move(work)});
}

}  // namespace cuda_double

using namespace cuda_double;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming, *-int-to-ptr)

const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaErrorIllegalAddress ? "cudaErrorIllegalAddress" : "another error";
}

const char* cudaGetErrorString(cudaError_t error) { return cudaGetErrorName(error); }

cudaError_t cudaGetLastError() {
  const cudaError_t pending = last_error;
  const cudaError_t sticky = call_without_context([] { return cudaSuccess; });
  last_error = cudaSuccess;
  return sticky != cudaSuccess ? sticky : pending;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = platform().driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return call_without_context([&] { return *count = Machine::devices, cudaSuccess; });
}

cudaError_t cudaGetDevice(int* device) {
  return call_without_context([&] { return *device = current_device(), cudaSuccess; });
}

cudaError_t cudaSetDevice(int device) {
  return call_without_context([&] { return enter_context(device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  const std::map<cudaDeviceAttr, bool> answers = {
      {cudaDevAttrPageableMemoryAccess, platform().pageable_access},
      {cudaDevAttrConcurrentManagedAccess, platform().concurrent_managed_access},
      {cudaDevAttrCanUseHostPointerForRegisteredMem, platform().host_register_attribute},
      {cudaDevAttrHostRegisterSupported, platform().host_register_attribute},
      {cudaDevAttrPageableMemoryAccessUsesHostPageTables, platform().host_page_tables}};
  *value = answers.at(attribute) ? 1 : 0;
  return call_without_context([] { return cudaSuccess; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  return call_without_context([&] { return properties->totalGlobalMem = Machine::capacity, cudaSuccess; });
}

cudaError_t cudaDeviceSynchronize() {
  return call([] {
    if (invalidate_captures_on(current_device())) return cudaErrorStreamCaptureUnsupported;
    machine().scheduler.wait_device(current_device());
    return machine().sticky.load();
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return call([&] {
    const std::scoped_lock lock(machine().mutex);
    for (std::uintptr_t handle = 16;; ++handle) {
      *stream = reinterpret_cast<cudaStream_t>(handle);
      if (!machine().streams.contains(*stream)) break;
    }
    machine().streams[*stream].queue = machine().scheduler.create_queue(current_device());
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call([&] {
    const std::scoped_lock lock(machine().mutex);
    return machine().streams.erase(stream) == 1 ? cudaSuccess : cudaErrorInvalidResourceHandle;
  });
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return call_outside_capture(stream,
                              [&](Stream& found) { return *id = found.queue->id() - 1, cudaSuccess; });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return call_outside_capture(stream, [](Stream& found) {
    return call_unsafely([&] {
      return machine().scheduler.passed(machine().scheduler.end_of(found.queue)) ? cudaSuccess
                                                                                 : cudaErrorNotReady;
    });
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call_outside_capture(stream, [](Stream& found) {
    return call_unsafely([&] {
      machine().scheduler.wait(machine().scheduler.end_of(found.queue));
      return machine().sticky.load();
    });
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return call_on(stream, [&](Stream& found) {
    if (found.capture && found.capture != event->capture) {
      found.capture->invalidated = true;
      return cudaErrorStreamCaptureIsolation;
    }
    if (!event->capture) return machine().scheduler.order_after(found.queue, event->point), cudaSuccess;
    if (!event->capture->steps.open()) return cudaErrorInvalidValue;
    event->capture->steps.follow(found.queue->id(), event->past);
    std::vector<cudaGraphNode_t>& last = event->capture->last_nodes[found.queue->id()];
    for (cudaGraphNode_t node : event->last_nodes) {
      if (std::ranges::count(last, node) == 0) last.push_back(node);
    }
    const std::scoped_lock lock(machine().mutex);
    found.capture = event->capture;
    return cudaSuccess;
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*work)(void*), void* data) {
  return call_on(stream, [&](Stream& found) {
    return submit(found, [=] {
      in_host_function = true;
      work(data);
      in_host_function = false;
    });
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return call([&] { return *event = new CUevent_st{current_device(), {}}, cudaSuccess; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call([&] { return delete event, cudaSuccess; });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call_on(stream, [&](Stream& found) {
    if (found.queue->device() != event->device) return cudaErrorInvalidResourceHandle;
    event->capture = found.capture;
    if (found.capture) {
      event->past = found.capture->steps.past_of(found.queue->id());
      event->last_nodes = found.capture->last_nodes[found.queue->id()];
    }
    event->point = machine().scheduler.end_of(found.queue);
    return cudaSuccess;
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call([&] {
    if (start->device != end->device) return cudaErrorInvalidResourceHandle;
    *milliseconds = 0.001F;
    return machine().scheduler.passed(start->point) && machine().scheduler.passed(end->point)
               ? cudaSuccess
               : cudaErrorNotReady;
  });
}

int nvtxRangePushA(const char* message) {
  const std::scoped_lock lock(machine().mutex);
  machine().ranges.emplace_back(message);
  return machine().open_ranges++;
}

int nvtxRangePop() { return --machine().open_ranges; }

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return call_unsafely([&] {
    if (event->capture) return event->capture->invalidated = true, cudaErrorCapturedEvent;
    return machine().scheduler.poll(event->point) ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call_unsafely([&] {
    if (event->capture) return event->capture->invalidated = true, cudaErrorCapturedEvent;
    machine().scheduler.wait(event->point);
    return machine().sticky.load();
  });
}

// NOLINTEND(readability-identifier-naming, *-int-to-ptr)
