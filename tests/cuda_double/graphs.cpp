// Captures, what spoils them, and graphs.

#include <fstream>

#include "machine.hpp"

namespace cuda_double {
namespace {

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

bool spoil_captures(const std::function<bool(const Capture&)>& affected) {
  const std::scoped_lock lock(machine().mutex);
  bool any = false;
  for (const auto& capture : machine().captures) {
    if (affected(*capture)) any = capture->spoilt = true;
  }
  return any;
}

bool forbids_this_thread(const Capture& capture) {
  if (thread_mode == cudaStreamCaptureModeRelaxed || capture.mode == cudaStreamCaptureModeRelaxed)
    return false;
  return capture.thread == std::this_thread::get_id() ||
         (thread_mode == cudaStreamCaptureModeGlobal && capture.mode == cudaStreamCaptureModeGlobal);
}

}  // namespace

bool spoil_captures_on(int device) {
  return spoil_captures([=](const Capture& capture) { return capture.device == device; });
}

cudaError_t call_unsafely(const std::function<cudaError_t()>& body) {
  return call(
      [&] { return spoil_captures(forbids_this_thread) ? cudaErrorStreamCaptureUnsupported : body(); });
}

}  // namespace cuda_double

using namespace cuda_double;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming)

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return call_on(stream, [&](Stream& found) {
    const std::scoped_lock lock(machine().mutex);
    *status = found.capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return call_outside_capture(stream, [&](Stream& found) {
    const std::scoped_lock lock(machine().mutex);
    found.capture = std::make_shared<Capture>(Capture{twinmem::detail::Capture(found.queue->id()), mode,
                                                      std::this_thread::get_id(), found.queue->device(),
                                                      ++machine().graphs});
    machine().captures.insert(found.capture);
    machine().captured = true;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return call_on(stream, [&](Stream& found) {
    const std::scoped_lock lock(machine().mutex);
    const std::shared_ptr<Capture> capture = std::move(found.capture);
    machine().captures.erase(capture);
    for (auto& [handle, other] : machine().streams) {
      if (other.capture == capture) other.capture.reset();
    }
    *graph = nullptr;
    const bool unjoined = capture->steps.end().has_value();
    if (capture->spoilt) return cudaErrorStreamCaptureInvalidated;
    if (unjoined) return cudaErrorStreamCaptureUnjoined;
    return *graph = new CUgraph_st{capture->number, capture->steps.steps()}, cudaSuccess;
  });
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned /*flags*/) {
  return call([&] { return *graph = new CUgraph_st{++machine().graphs}, cudaSuccess; });
}

cudaError_t cudaGraphDebugDotPrint(cudaGraph_t graph, const char* path, unsigned /*flags*/) {
  return call([&] {
    if (!platform().prints_graphs) return cudaErrorOperatingSystem;
    std::ofstream(path) << "digraph dot {\nsubgraph cluster_" << graph->number << " {\nlabel=\"graph_"
                        << graph->number << "\" graph[style=\"dashed\"];\n}\n}\n";
    return cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return call([&] { return *executable = new CUgraph_st(*graph), cudaSuccess; });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call_outside_capture(stream, [&](Stream& found) {
    machine().scheduler.order_after(found.queue, executable->last_launch);
    for (const auto& node : executable->nodes) submit_step(found, node);
    executable->last_launch = machine().scheduler.end_of(found.queue);
    return cudaSuccess;
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return cudaGraphDestroy(executable); }

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call([&] { return delete graph, cudaSuccess; });
}

// NOLINTEND(readability-identifier-naming)
