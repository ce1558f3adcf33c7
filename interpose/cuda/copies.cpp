// Handles `cudaMemcpy` and `cudaMemcpyAsync`. CUDA allows both to block until a copy of pageable memory is
// complete.
#include <exception>

#include "front/intercepted_memory.hpp"
#include "handlers.hpp"
#include "interception_state.hpp"

namespace twinmem::interpose {

cudaError_t handle_memcpy(const InterceptedCall& call, void* to, const void* from, std::size_t bytes,
                          cudaMemcpyKind kind, cudaStream_t stream) noexcept {
  constexpr std::size_t min_bytes_to_consider = std::size_t{1} << 20U;
  if (bytes < min_bytes_to_consider || !uses_pools()) return call.call_original();
  const CudaRuntime& cuda = call.cuda();
  try {
    const std::optional<Side> destination = detail::intercepted::destination_of_faster_copy(to, from, bytes);
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (!destination || cuda.stream_is_capturing(stream, &capture) != cudaSuccess ||
        capture != cudaStreamCaptureStatusNone)
      return call.call_original();
    // The program's runtime copies the first byte, so that it checks the arguments and applies the ordering
    // rules of the default stream.
    cudaError_t status = cuda.memcpy_async(to, from, 1, kind, stream);
    if (status == cudaSuccess) status = cuda.stream_synchronize(stream);
    if (status == cudaSuccess) detail::intercepted::copy(*destination, to, from, bytes);
    return status;
  } catch (const std::exception&) {
    return call.call_original();
  }
}

}  // namespace twinmem::interpose
