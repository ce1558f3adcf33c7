#include <fmt/format.h>

#include <twinmem/error.hpp>

#include "cuda/barriers.hpp"
#include "cuda/calls.hpp"
#include "cuda/kernels.hpp"
#include "cuda/parts.hpp"

namespace twinmem::detail::cuda {
namespace {

struct DestroyGraph {
  void operator()(cudaGraph_t graph) const {
    succeeds([&] { return cudaGraphDestroy(graph); });
  }
};

class CudaGraphExec final : public GraphExec {
 public:
  explicit CudaGraphExec(cudaGraph_t graph) {
    check("cudaGraphInstantiate", [&] { return cudaGraphInstantiate(&executable_, graph, 0); });
  }
  CudaGraphExec(const CudaGraphExec&) = delete;
  CudaGraphExec& operator=(const CudaGraphExec&) = delete;
  ~CudaGraphExec() override {
    succeeds([&] { return cudaGraphExecDestroy(executable_); });
  }

  void launch(NativeStream stream) override {
    submit("cudaGraphLaunch", [&] { return cudaGraphLaunch(executable_, stream); });
  }

 private:
  cudaGraphExec_t executable_ = nullptr;
};

struct OpenCapture {
  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;
};

/// Returns nothing if the stream is in no capture, or in one that has been invalidated.
std::optional<OpenCapture> capture_of(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  OpenCapture capture;
  submit("cudaStreamGetCaptureInfo",
         [&] { return cudaStreamGetCaptureInfo(stream, &status, &capture.id, &capture.graph); });
  return status == cudaStreamCaptureStatusActive ? std::optional(capture) : std::nullopt;
}

class StreamCapture final : public GraphCapture {
 public:
  // In this mode CUDA refuses what the thread itself does that cannot be replayed, and other threads go on
  // freely.
  explicit StreamCapture(cudaStream_t stream) : stream_(stream) {
    submit("cudaStreamBeginCapture",
           [&] { return cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal); });
  }

  void add_barrier() override {
    // An invalidated capture gets no barrier, and `end` reports it.
    if (const std::optional<OpenCapture> capture = capture_of(stream_)) barriers_.add(capture->graph);
  }

  std::unique_ptr<GraphExec> end() override {
    cudaGraph_t captured = nullptr;
    const cudaError_t status =
        submit("cudaStreamEndCapture", [&] { return cudaStreamEndCapture(stream_, &captured); },
               {cudaErrorStreamCaptureInvalidated, cudaErrorStreamCaptureUnjoined});
    const std::unique_ptr<CUgraph_st, DestroyGraph> graph(captured);
    if (status != cudaSuccess) {
      throw Error(
          fmt::format("twinmem: the capture failed: {}",
                      status == cudaErrorStreamCaptureUnjoined
                          ? "a stream that joined it was not waited for"
                          : "a CUDA call that cannot be captured was made, such as a wait or cudaMalloc"));
    }
    const OnDevice scope(device_of_stream(stream_));
    barriers_.connect(captured);
    return std::make_unique<CudaGraphExec>(captured);
  }

 private:
  cudaStream_t stream_;
  Barriers barriers_;
};

class CudaGraphs final : public GraphApi {
 public:
  std::unique_ptr<GraphCapture> begin_capture(cudaStream_t stream) override {
    return std::make_unique<StreamCapture>(stream);
  }

  std::uint64_t capture_id(cudaStream_t stream) override {
    const std::optional<OpenCapture> capture = capture_of(stream);
    return capture ? capture->id + 1 : 0;
  }

  // Instantiating or cloning a graph copies its references to user objects, and a launch holds them too.
  void keep_with_graph(cudaStream_t stream, const std::shared_ptr<void>& object) override {
    const std::optional<OpenCapture> capture = capture_of(stream);
    if (!capture) throw Error("twinmem: the stream's capture has ended or failed");
    using Kept = std::shared_ptr<void>;
    auto kept = std::make_unique<Kept>(object);
    const auto destroy = [](void* data) { delete static_cast<Kept*>(data); };
    cudaUserObject_t owner = nullptr;
    check("cudaUserObjectCreate", [&] {
      return cudaUserObjectCreate(&owner, kept.get(), destroy, 1, cudaUserObjectNoDestructorSync);
    });
    static_cast<void>(kept.release());  // NOLINT(bugprone-unused-return-value): the user object owns it now
    try {
      check("cudaGraphRetainUserObject",
            [&] { return cudaGraphRetainUserObject(capture->graph, owner, 1, cudaGraphUserObjectMove); });
    } catch (...) {
      succeeds([&] { return cudaUserObjectRelease(owner, 1); });
      throw;
    }
  }
};

}  // namespace

std::unique_ptr<GraphExec> build_graph(cudaStream_t stream, const std::function<void()>& work) {
  const OnDevice scope(device_of_stream(stream));
  cudaGraph_t made = nullptr;
  check("cudaGraphCreate", [&] { return cudaGraphCreate(&made, 0); });
  const std::unique_ptr<CUgraph_st, DestroyGraph> graph(made);
  {
    const std::unique_ptr<GraphBuilder> builder = make_graph_builder(made);
    work();
  }
  return std::make_unique<CudaGraphExec>(made);
}

std::unique_ptr<GraphApi> make_graphs() { return std::make_unique<CudaGraphs>(); }

}  // namespace twinmem::detail::cuda
