// How the backend calls the CUDA runtime, and the calls that differ between its versions.
#pragma once

#include <cuda_runtime_api.h>

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/backend.hpp"
#include "cuda/devices.hpp"
#include "cuda/status.hpp"

namespace twinmem::detail::cuda {

/// While one lives, this thread's waits and allocations do not spoil a capture that some stream is in.
class BesideCaptures {
 public:
  BesideCaptures() noexcept { exchange(); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { exchange(); }

 private:
  // It fails only where the call that it surrounds fails too.
  void exchange() noexcept {
    if (cudaThreadExchangeStreamCaptureMode(&mode_) != cudaSuccess) static_cast<void>(cudaGetLastError());
  }

  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Makes a call unless the process is exiting, which counts as success. Returns success or one of `expected`,
/// and throws otherwise. Only the call's own status is looked at. It is for calls that a capture allows.
template <class Call>
cudaError_t submit(std::string_view name, const Call& call,
                   std::initializer_list<cudaError_t> expected = {}) {
  if (exiting()) return cudaSuccess;
  const OnAnyDevice scope;
  const cudaError_t status = call();
  return status == cudaSuccess ? status : failed(name, status, expected);
}

/// The same, for any other call.
template <class Call>
cudaError_t check(std::string_view name, const Call& call, std::initializer_list<cudaError_t> expected = {}) {
  const auto beside_captures = [&] {
    const BesideCaptures scope;
    return call();
  };
  return submit(name, beside_captures, expected);
}

/// For clean-up, and for what has a fallback. A sticky error is left to the next checked call.
template <class Call>
bool succeeds(const Call& call) noexcept {
  if (exiting()) return false;
  const OnAnyDevice scope;
  const BesideCaptures beside_captures;
  if (call() == cudaSuccess) return true;
  static_cast<void>(cudaGetLastError());
  return false;
}

cudaError_t prefetch(const void* memory, std::size_t bytes, Side to, int device, cudaStream_t stream);
/// With no device, it is for the host.
cudaError_t advise(const void* memory, std::size_t bytes, cudaMemoryAdvise advice, std::optional<int> device);
/// Engine copies, with the batch call where the toolkit has it and the stream allows it.
void copy_batch(std::span<const Copy> copies, cudaStream_t stream);

/// The nodes that are complete before `node` starts. The list is empty if any of its edges is programmatic,
/// since the node may then overlap its dependencies.
std::vector<cudaGraphNode_t> full_dependencies_of(cudaGraphNode_t node);
void add_dependency(cudaGraph_t graph, cudaGraphNode_t from, cudaGraphNode_t to);

}  // namespace twinmem::detail::cuda
