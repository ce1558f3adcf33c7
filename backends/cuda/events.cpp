#include "cuda/calls.hpp"
#include "cuda/parts.hpp"

namespace twinmem::detail::cuda {
namespace {

class CudaEvents final : public EventApi {
 public:
  NativeEvent create(int device) override {
    const OnDevice scope(device);
    cudaEvent_t event = nullptr;
    check("cudaEventCreateWithFlags",
          [&] { return cudaEventCreateWithFlags(&event, cudaEventDisableTiming); });
    return event;
  }
  void destroy(NativeEvent event) noexcept override {
    succeeds([&] { return cudaEventDestroy(event); });
  }
  void record(NativeEvent event, NativeStream stream) override {
    submit("cudaEventRecord", [&] { return cudaEventRecord(event, stream); });
  }
  bool query(NativeEvent event) override {
    return check("cudaEventQuery", [&] { return cudaEventQuery(event); }, {cudaErrorNotReady}) == cudaSuccess;
  }
  void synchronize(NativeEvent event) override {
    check("cudaEventSynchronize", [&] { return cudaEventSynchronize(event); });
  }
  void make_wait(NativeEvent event, NativeStream stream) override {
    submit("cudaStreamWaitEvent", [&] { return cudaStreamWaitEvent(stream, event, 0); });
  }
};

}  // namespace

std::unique_ptr<EventApi> make_events() { return std::make_unique<CudaEvents>(); }

}  // namespace twinmem::detail::cuda
