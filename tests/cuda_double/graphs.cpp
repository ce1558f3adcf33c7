// Captures, what spoils them, and graphs.

#include <fstream>

#include "machine.hpp"

/// It stands for the caller's one reference. Those of graphs are copies of `data`.
struct CUuserObject_st {
  std::shared_ptr<void> data;
};

namespace cuda_double {
namespace {

/// By their numbers. They have no nodes yet, except one for each user object.
std::map<int, CUgraph_st*>& graphs_being_captured() {
  static auto* const graphs = new std::map<int, CUgraph_st*>;
  return *graphs;
}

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
    graphs_being_captured()[found.capture->number] = new CUgraph_st{found.capture->number};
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
    std::unique_ptr<CUgraph_st> made(graphs_being_captured().extract(capture->number).mapped());
    const bool unjoined = capture->steps.end().has_value();
    if (capture->spoilt) return cudaErrorStreamCaptureInvalidated;
    if (unjoined) return cudaErrorStreamCaptureUnjoined;
    made->nodes.insert(made->nodes.begin(), capture->steps.steps().begin(), capture->steps.steps().end());
    return *graph = made.release(), cudaSuccess;
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph) {
  return call_on(stream, [&](Stream& found) {
    const std::scoped_lock lock(machine().mutex);
    *status = found.capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    if (!found.capture) return cudaSuccess;
    *id = static_cast<unsigned long long>(found.capture->number);
    return *graph = graphs_being_captured().at(found.capture->number), cudaSuccess;
  });
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* data, void (*destroy)(void*), unsigned count,
                                 unsigned flags) {
  return call([&] {
    if (count != 1 || flags != cudaUserObjectNoDestructorSync) return cudaErrorInvalidValue;
    return *object = new CUuserObject_st{{data, destroy}}, cudaSuccess;
  });
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned count) {
  return call([&] { return count != 1 ? cudaErrorInvalidValue : (delete object, cudaSuccess); });
}

// The reference is in a last node, so that copies of the graph and its pending launches hold it too.
cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count,
                                      unsigned flags) {
  return call([&] {
    if (count != 1) return cudaErrorInvalidValue;
    graph->nodes.push_back({[data = object->data] {}});
    if (flags == cudaGraphUserObjectMove) delete object;
    return cudaSuccess;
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
