// cudaMalloc, cudaFree and their kin.
//
// Only the program's runtime can fill its last-error slot. So whatever is to fail is passed on, or else
// another call is made that fails in the same way.
#include <atomic>
#include <exception>

#include "handlers.hpp"
#include "services/loans.hpp"
#include "services/warnings.hpp"
#include "state.hpp"

namespace twinmem::interpose {
namespace {

namespace services = detail::services;

/// CUDA promises 256 bytes, but gives this much, and textures need it.
constexpr std::size_t driver_alignment = 512;
constexpr std::size_t page_alignment = 4096;

cudaError_t invalid_value(const Cuda& cuda) { return cuda.malloc(nullptr, 1); }

/// Gives the thread its context, as any first call would, and reports a device that has failed.
cudaError_t enter_runtime(const Cuda& cuda) { return cuda.free(nullptr); }

/// Meets the rules and the errors that a real `cudaFree` would, and waits as it would.
cudaError_t free_a_token(const Cuda& cuda) {
  void* token = nullptr;
  const cudaError_t status = cuda.malloc(&token, 1);
  return status == cudaSuccess ? cuda.free(token) : status;
}

cudaError_t serve(const Call& call, Side side, void** memory, std::size_t bytes, std::size_t alignment) {
  note_allocation();
  if (memory == nullptr || bytes == 0 || !serving() || enter_runtime(call.cuda()) != cudaSuccess)
    return allocate_elsewhere(call);
  try {
    if (void* const lent = services::lend(side, bytes, alignment)) {
      *memory = lent;
      return cudaSuccess;
    }
  } catch (const std::exception& error) {
    stop_serving(error.what());
  }
  return allocate_elsewhere(call);
}

/// For an address at which no loan of that side starts. The driver would free a whole slab that started
/// there.
cudaError_t release_stranger(const Call& call, void* memory) {
  return services::is_pooled(memory) ? invalid_value(call.cuda()) : call.pass_on();
}

bool starts_loan(void* memory, Side side) {
  const auto loan = services::loan_at(memory);
  return loan && loan->first == memory && loan->side == side;
}

}  // namespace

cudaError_t allocate(const Call& call, void** memory, std::size_t bytes) noexcept {
  return serve(call, Side::Device, memory, bytes, driver_alignment);
}

cudaError_t allocate_pitched(const Call& call, void** memory, std::size_t* pitch, std::size_t width,
                             std::size_t height) noexcept {
  const std::size_t row = (width + driver_alignment - 1) / driver_alignment * driver_alignment;
  std::size_t bytes = 0;
  if (pitch == nullptr || __builtin_mul_overflow(row, height, &bytes)) return allocate_elsewhere(call);
  *pitch = row;
  return serve(call, Side::Device, memory, bytes, driver_alignment);
}

cudaError_t allocate_pinned(const Call& call, void** memory, std::size_t bytes, unsigned flags) noexcept {
  // The pool's memory is always portable and mapped, and never write-combined.
  if ((flags & ~unsigned{cudaHostAllocPortable | cudaHostAllocMapped}) != 0) return allocate_elsewhere(call);
  return serve(call, Side::Host, memory, bytes, bytes >= page_alignment ? page_alignment : driver_alignment);
}

cudaError_t allocate_elsewhere(const Call& call) noexcept {
  note_allocation();
  const auto trim = [] { services::or_warn("making room for the program", services::trim_lenders); };
  // A first failure would replace an error that the program has yet to read.
  if (call.cuda().peek_at_last_error() != cudaSuccess) {
    trim();
    return call.pass_on();
  }
  if (const cudaError_t status = call.pass_on(); status != cudaErrorMemoryAllocation) return status;
  call.cuda().get_last_error();
  trim();
  return call.pass_on();
}

cudaError_t release(const Call& call, Side side, void* memory) noexcept {
  if (!starts_loan(memory, side)) return release_stranger(call, memory);
  const bool beside_capture = capture_is_open();
  const cudaError_t status = beside_capture ? free_a_token(call.cuda()) : enter_runtime(call.cuda());
  if (status != cudaSuccess) return status;
  try {
    const bool ended =
        beside_capture ? services::end_loan_after(memory, nullptr) : services::end_loan(memory);
    return ended ? cudaSuccess : invalid_value(call.cuda());
  } catch (const std::exception&) {
    return free_a_token(call.cuda());  // the wait has found that the device failed
  }
}

cudaError_t release_on(const Call& call, void* memory, cudaStream_t stream) noexcept {
  if (!starts_loan(memory, Side::Device)) return release_stranger(call, memory);
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (const cudaError_t status = call.cuda().stream_is_capturing(stream, &capture); status != cudaSuccess)
    return status;
  try {
    if (capture == cudaStreamCaptureStatusNone && services::end_loan_after(memory, stream))
      return cudaSuccess;
  } catch (const std::exception&) {
    return free_a_token(call.cuda());
  }
  return invalid_value(call.cuda());
}

cudaError_t count_free(const Call& call, std::size_t* free_bytes) noexcept {
  const cudaError_t status = call.pass_on();
  if (status == cudaSuccess && free_bytes != nullptr)
    services::or_warn("cudaMemGetInfo", [&] { *free_bytes += services::spare_device_bytes(); });
  return status;
}

cudaError_t share(const Call& call, void* memory) noexcept {
  const auto loan = services::loan_at(memory);
  if (!loan || loan->side == Side::Host || loan->starts_allocation) return call.pass_on();
  static constinit std::atomic<bool> warned = false;
  if (!warned.exchange(true)) {
    services::warn(
        "cudaIpcGetMemHandle is refused for a block that lies inside a pool's slab, since it would open at "
        "another address; TWINMEM_POOL=off allows it");
  }
  return invalid_value(call.cuda());
}

}  // namespace twinmem::interpose
