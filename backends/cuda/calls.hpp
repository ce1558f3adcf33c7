// These functions make the backend's calls to the CUDA runtime, and hide the differences between its
// versions.
#pragma once

#include <cuda_runtime_api.h>

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "backend/backend.hpp"
#include "base/internal_call_scope.hpp"
#include "base/warnings.hpp"
#include "cuda/contexts.hpp"
#include "cuda/status.hpp"

namespace twinmem::detail::cuda {

/// Puts the thread in relaxed capture mode for a scope, so that its waits and allocations invalidate no
/// capture.
class RelaxedCaptureMode {
 public:
  RelaxedCaptureMode() noexcept { exchange(); }
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;
  ~RelaxedCaptureMode() { exchange(); }

 private:
  // The exchange fails only where the call that it surrounds fails too.
  void exchange() noexcept {
    if (cudaThreadExchangeStreamCaptureMode(&mode_) != cudaSuccess) static_cast<void>(cudaGetLastError());
  }

  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Makes a call that CUDA allows during a capture. Returns `cudaSuccess` or one of `expected`, and throws
/// `Error` for any other status. If the runtime is unloading, it skips the call and returns `cudaSuccess`.
template <class Call>
cudaError_t submit(std::string_view name, const Call& call,
                   std::initializer_list<cudaError_t> expected = {}) {
  if (is_unloading()) return cudaSuccess;
  const OnAnyDevice scope;
  const InternalCudaScope internal;
  const cudaError_t status = call();
  return status == cudaSuccess ? status : failed(name, status, expected);
}

/// Does what `submit` does, for a call that would invalidate a capture outside relaxed mode.
template <class Call>
cudaError_t check(std::string_view name, const Call& call, std::initializer_list<cudaError_t> expected = {}) {
  const auto in_relaxed_mode = [&] {
    const RelaxedCaptureMode scope;
    return call();
  };
  return submit(name, in_relaxed_mode, expected);
}

/// Makes a call that cleans up, or that has a fallback, and returns true if it succeeded. The next checked
/// call reports any sticky error.
template <class Call>
bool succeeds(const Call& call) noexcept {
  if (is_unloading()) return false;
  const OnAnyDevice scope;
  const InternalCudaScope internal;
  const RelaxedCaptureMode in_relaxed_mode;
  if (call() == cudaSuccess) return true;
  static_cast<void>(cudaGetLastError());
  return false;
}

/// Frees or unpins memory of a device, and only warns if that fails.
template <class Call>
void clean_up_on(int device, const Call& call) noexcept {
  or_warn("returning memory to CUDA", [&] {
    const OnDevice scope(device);
    succeeds(call);
  });
}

/// Calls `launch` with the stream's device current, and throws `Error` if it fails.
template <class Launch>
void launch_on(cudaStream_t stream, const Launch& launch) {
  if (warn_if_unloading()) return;
  std::optional<OnDevice> scope;
  if (has_several_devices()) scope.emplace(device_of_stream(stream));
  submit("a kernel launch", launch);
}

/// Reads a Boolean attribute of a device, which creates no context.
inline bool attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  submit("cudaDeviceGetAttribute", [&] { return cudaDeviceGetAttribute(&value, which, device); });
  return value != 0;
}

cudaError_t prefetch(const void* memory, std::size_t bytes, Side to, int device, cudaStream_t stream);
/// With no device, the advice names the host.
cudaError_t advise(const void* memory, std::size_t bytes, cudaMemoryAdvise advice, std::optional<int> device);
/// Copies on the copy engines, with `cudaMemcpyBatchAsync` where the toolkit has it and the stream allows it.
void copy_batch(std::span<const Copy> copies, cudaStream_t stream);

/// Returns the nodes that are complete before `node` starts. The list is empty if any of its edges is
/// programmatic, since the node may then overlap its dependencies.
std::vector<cudaGraphNode_t> full_dependencies_of(cudaGraphNode_t node);
void add_dependency(cudaGraph_t graph, cudaGraphNode_t from, cudaGraphNode_t to);

}  // namespace twinmem::detail::cuda
