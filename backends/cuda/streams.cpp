#include "cuda/device_waits.hpp"
#include "cuda/parts.hpp"

namespace twinmem::detail::cuda {
namespace {

class CudaStreams final : public StreamApi {
 public:
  NativeStream create(int device) override {
    const OnDevice scope(device);
    cudaStream_t stream = cudaStreamLegacy;  // The call is skipped if the runtime is unloading.
    check("cudaStreamCreateWithFlags",
          [&] { return cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking); });
    watch_for_exit_after_context(device);
    return stream;
  }
  void destroy(NativeStream stream) noexcept override {
    succeeds([&] { return cudaStreamDestroy(stream); });
  }
  StreamId id_of(NativeStream stream) override {
    unsigned long long id = 0;
    submit("cudaStreamGetId", [&] { return cudaStreamGetId(stream, &id); });
    return id + 1;
  }
  int device_of(NativeStream stream) override { return device_of_stream(stream); }
  bool is_capturing(NativeStream stream) override {
    if (is_unloading()) return false;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (driver_is_capturing_(stream, &status) != CUDA_SUCCESS) return runtime_is_capturing(stream);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }
  bool is_idle(NativeStream stream) override {
    return check("cudaStreamQuery", [&] { return cudaStreamQuery(stream); }, {cudaErrorNotReady}) ==
           cudaSuccess;
  }
  void synchronize(NativeStream stream) override {
    check("cudaStreamSynchronize", [&] { return cudaStreamSynchronize(stream); });
  }
  void synchronize_device(int device) override {
    if (!has_context(device)) return;
    device_waits_.wait(device);
  }

  void enqueue(NativeStream stream, std::function<void()> host_work) override {
    if (warn_if_unloading()) return;
    using Work = std::function<void()>;
    auto work = std::make_unique<Work>(std::move(host_work));
    const auto run = [](void* data) {
      if (is_unloading()) return;  // The objects that the work uses may be gone.
      (*std::unique_ptr<Work>(static_cast<Work*>(data)))();
    };
    submit("cudaLaunchHostFunc", [&] { return cudaLaunchHostFunc(stream, run, work.get()); });
    work.release();  // NOLINT(bugprone-unused-return-value): the callback owns it now
  }

  void enqueue_by_reference(NativeStream stream, const std::function<void()>& host_work) override {
    if (warn_if_unloading()) return;
    const auto run = [](void* work) {
      if (!is_unloading()) (*static_cast<const std::function<void()>*>(work))();
    };
    void* const work = const_cast<std::function<void()>*>(&host_work);  // NOLINT(*-const-cast)
    submit("cudaLaunchHostFunc", [&] { return cudaLaunchHostFunc(stream, run, work); });
  }

 private:
  /// Serves when the driver's call has failed. The runtime's call creates a missing context, or throws.
  static bool runtime_is_capturing(NativeStream stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    submit("cudaStreamIsCapturing", [&] { return cudaStreamIsCapturing(stream, &status); });
    return status != cudaStreamCaptureStatusNone;
  }

  // The pointer is kept here because every release on a stream calls the function.
  PFN_cuStreamIsCapturing_v10000 driver_is_capturing_ = driver().stream_is_capturing;
  DeviceWaits device_waits_;
};

}  // namespace

std::unique_ptr<StreamApi> make_streams() { return std::make_unique<CudaStreams>(); }

}  // namespace twinmem::detail::cuda
