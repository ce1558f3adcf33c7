// cudaMemcpy and cudaMemcpyAsync. With pageable memory, CUDA lets both block until the copy is over.
#include <exception>

#include "handlers.hpp"
#include "services/loans.hpp"
#include "state.hpp"

namespace twinmem::interpose {

cudaError_t copy(const Call& call, void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                 cudaStream_t stream) noexcept {
  constexpr std::size_t worth_a_look = std::size_t{1} << 20U;
  if (bytes < worth_a_look || !serving()) return call.pass_on();
  const Cuda& cuda = call.cuda();
  try {
    const std::optional<Side> towards = detail::services::faster_crossing(to, from, bytes);
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (!towards || cuda.stream_is_capturing(stream, &capture) != cudaSuccess ||
        capture != cudaStreamCaptureStatusNone)
      return call.pass_on();
    // One byte goes the program's way, so the runtime checks the arguments and orders the default stream.
    cudaError_t status = cuda.memcpy_async(to, from, 1, kind, stream);
    if (status == cudaSuccess) status = cuda.stream_synchronize(stream);
    if (status == cudaSuccess) detail::services::copy_loan(*towards, to, from, bytes);
    return status;
  } catch (const std::exception&) {
    return call.pass_on();
  }
}

}  // namespace twinmem::interpose
