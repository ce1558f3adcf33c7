#include "cuda/graphs.hpp"

#include <fmt/format.h>

#include <twinmem/error.hpp>

namespace twinmem::detail::cuda {
namespace {

struct DestroyGraph {
  void operator()(cudaGraph_t graph) const {
    succeeds([&] { return cudaGraphDestroy(graph); });
  }
};

class GraphReplay final : public Replay {
 public:
  explicit GraphReplay(cudaGraph_t graph) {
    check("cudaGraphInstantiate", [&] { return cudaGraphInstantiate(&executable_, graph, 0); });
  }
  GraphReplay(const GraphReplay&) = delete;
  GraphReplay& operator=(const GraphReplay&) = delete;
  ~GraphReplay() override {
    succeeds([&] { return cudaGraphExecDestroy(executable_); });
  }

  void launch(NativeStream stream) override {
    submit("cudaGraphLaunch", [&] { return cudaGraphLaunch(executable_, stream); });
  }

 private:
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace

// In this mode CUDA refuses what the thread itself does that cannot be replayed, and other threads go on
// freely.
void begin_capture(cudaStream_t stream) {
  submit("cudaStreamBeginCapture",
         [&] { return cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal); });
}

std::unique_ptr<Replay> end_capture(cudaStream_t stream) {
  cudaGraph_t captured = nullptr;
  const cudaError_t status =
      submit("cudaStreamEndCapture", [&] { return cudaStreamEndCapture(stream, &captured); },
             {cudaErrorStreamCaptureInvalidated, cudaErrorStreamCaptureUnjoined});
  const std::unique_ptr<CUgraph_st, DestroyGraph> graph(captured);
  if (status != cudaSuccess) {
    throw Error(
        fmt::format("twinmem: the capture failed: {}",
                    status == cudaErrorStreamCaptureUnjoined
                        ? "a stream that joined it was not waited for"
                        : "a CUDA call that cannot be captured was made, such as a wait or cudaMalloc"));
  }
  const OnDevice scope(device_of_stream(stream));
  return std::make_unique<GraphReplay>(captured);
}

}  // namespace twinmem::detail::cuda
