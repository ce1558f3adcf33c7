// Captures, what invalidates them, and graphs.

#include <algorithm>
#include <queue>

#include "machine.hpp"

/// It stands for the caller's one reference. Those of graphs are copies of `data`.
struct CUuserObject_st {
  std::shared_ptr<void> data;
};

struct CUgraphExec_st {
  std::vector<CUgraphNode_st> nodes;  ///< in the order in which they run
  std::vector<std::shared_ptr<void>> user_objects;
  twinmem::detail::Scheduler::Point last_launch = {};
};

namespace cuda_double {
namespace {

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

bool invalidate_captures(const std::function<bool(const Capture&)>& affected) {
  const std::scoped_lock lock(machine().mutex);
  bool any = false;
  for (const auto& capture : machine().captures) {
    if (affected(*capture)) any = capture->invalidated = true;
  }
  return any;
}

bool forbids_this_thread(const Capture& capture) {
  if (thread_mode == cudaStreamCaptureModeRelaxed || capture.mode == cudaStreamCaptureModeRelaxed)
    return false;
  return capture.thread == std::this_thread::get_id() ||
         (thread_mode == cudaStreamCaptureModeGlobal && capture.mode == cudaStreamCaptureModeGlobal);
}

/// Of the nodes whose dependencies have run, the one that was added last runs next.
std::vector<CUgraphNode_st> in_running_order(const CUgraph_st& graph) {
  struct Entry {
    const CUgraphNode_st* node;
    std::size_t waits_for;
  };
  std::vector<Entry> entries;
  std::multimap<const CUgraphNode_st*, std::size_t> dependents;
  std::priority_queue<std::size_t> ready;
  for (const CUgraphNode_st& node : graph.nodes) {
    for (cudaGraphNode_t dependency : node.dependencies) dependents.emplace(dependency, entries.size());
    if (node.dependencies.empty()) ready.push(entries.size());
    entries.push_back({&node, node.dependencies.size()});
  }
  std::vector<CUgraphNode_st> order;
  while (!ready.empty()) {
    const CUgraphNode_st* const node = entries[ready.top()].node;
    ready.pop();
    order.push_back(*node);
    for (auto [next, end] = dependents.equal_range(node); next != end; ++next) {
      if (--entries[next->second].waits_for == 0) ready.push(next->second);
    }
  }
  return order;
}

/// Answers a query for nodes: with no array it gives only their number.
cudaError_t list(const std::vector<cudaGraphNode_t>& nodes, cudaGraphNode_t* out, std::size_t* count) {
  *count = out == nullptr ? nodes.size() : std::min(*count, nodes.size());
  if (out != nullptr) std::copy_n(nodes.begin(), *count, out);
  return cudaSuccess;
}

}  // namespace

bool invalidate_captures_on(int device) {
  return invalidate_captures([=](const Capture& capture) { return capture.device == device; });
}

cudaError_t call_unsafely(const std::function<cudaError_t()>& body) {
  return call(
      [&] { return invalidate_captures(forbids_this_thread) ? cudaErrorStreamCaptureUnsupported : body(); });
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
    found.capture = std::make_shared<Capture>(
        Capture{twinmem::detail::Capture(found.queue->id()), mode, std::this_thread::get_id(),
                found.queue->device(), std::make_unique<CUgraph_st>(CUgraph_st{++machine().graphs})});
    machine().captures.insert(found.capture);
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
    std::unique_ptr<CUgraph_st> made = std::move(capture->graph);
    const bool unjoined = capture->steps.end().has_value();
    if (capture->invalidated) return cudaErrorStreamCaptureInvalidated;
    if (unjoined) return cudaErrorStreamCaptureUnjoined;
    return *graph = made.release(), cudaSuccess;
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph) {
  return call_on(stream, [&](Stream& found) {
    const std::scoped_lock lock(machine().mutex);
    *status = found.capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    if (!found.capture) return cudaSuccess;
    *id = static_cast<unsigned long long>(found.capture->graph->number);
    return *graph = found.capture->graph.get(), cudaSuccess;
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

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count,
                                      unsigned flags) {
  return call([&] {
    if (count != 1) return cudaErrorInvalidValue;
    graph->user_objects.push_back(object->data);
    if (flags == cudaGraphUserObjectMove) delete object;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned /*flags*/) {
  return call([&] { return *graph = new CUgraph_st{++machine().graphs}, cudaSuccess; });
}

cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                  const cudaGraphNode_t* dependencies, std::size_t count) {
  return call([&] {
    *node = &graph->nodes.emplace_back(CUgraphNode_st{graph, {dependencies, dependencies + count}});
    return cudaSuccess;
  });
}

// The node has no dependents.
cudaError_t cudaGraphDestroyNode(cudaGraphNode_t node) {
  return call([&] {
    auto& nodes = node->graph->nodes;
    nodes.erase(std::ranges::find(nodes, node, [](const CUgraphNode_st& each) { return &each; }));
    return cudaSuccess;
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, std::size_t* count) {
  return call([&] {
    std::vector<cudaGraphNode_t> all;
    for (CUgraphNode_st& node : graph->nodes) all.push_back(&node);
    if (platform().lists_nodes_backwards) std::ranges::reverse(all);
    return list(all, nodes, count);
  });
}

cudaError_t cudaGraphNodeGetDependencies(cudaGraphNode_t node, cudaGraphNode_t* dependencies,
                                         CUDA_DOUBLE_EDGE_DATA(cudaGraphEdgeData* /*edges*/)
                                             std::size_t* count) {
  return call([&] { return list(node->dependencies, dependencies, count); });
}

cudaError_t cudaGraphAddDependencies(cudaGraph_t /*graph*/, const cudaGraphNode_t* from,
                                     const cudaGraphNode_t* to,
                                     CUDA_DOUBLE_EDGE_DATA(const cudaGraphEdgeData* /*edges*/)
                                         std::size_t count) {
  return call([&] {
    for (std::size_t i = 0; i < count; ++i) {
      if (std::ranges::count(to[i]->dependencies, from[i]) != 0) return cudaErrorInvalidValue;
      to[i]->dependencies.push_back(from[i]);
    }
    return cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return call([&] {
    std::vector<CUgraphNode_st> order = in_running_order(*graph);
    if (order.size() != graph->nodes.size()) return cudaErrorInvalidValue;  // it has a cycle
    return *executable = new CUgraphExec_st{std::move(order), graph->user_objects}, cudaSuccess;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call_outside_capture(stream, [&](Stream& found) {
    machine().scheduler.order_after(found.queue, executable->last_launch);
    for (const CUgraphNode_st& node : executable->nodes) {
      if (node.step.work || node.step.allowed) submit_step(found, node.step);
    }
    submit(found, [kept = executable->user_objects] {});  // a pending launch holds them too
    executable->last_launch = machine().scheduler.end_of(found.queue);
    return cudaSuccess;
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return call([&] { return delete executable, cudaSuccess; });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call([&] { return delete graph, cudaSuccess; });
}

// NOLINTEND(readability-identifier-naming)
