// Handles the CUDA calls that allocate, free or describe memory.
//
// Only the program's own CUDA runtime can set its last error. A call that must fail is therefore forwarded to
// that runtime, or is replaced by another call that fails in the same way.
#include <atomic>
#include <exception>

#include "base/warnings.hpp"
#include "front/intercepted_memory.hpp"
#include "handlers.hpp"
#include "interception_state.hpp"

namespace twinmem::interpose {
namespace {

namespace intercepted = detail::intercepted;

/// CUDA promises an alignment of 256 bytes but gives 512, and textures need that much.
constexpr std::size_t driver_alignment = 512;
constexpr std::size_t page_alignment = 4096;

/// Returns `cudaErrorInvalidValue`, and makes it the runtime's last error.
cudaError_t raise_invalid_value(const CudaRuntime& cuda) { return cuda.malloc(nullptr, 1); }

/// Gives the thread its context, as any first CUDA call would. Returns the device's error if the device has
/// failed.
cudaError_t initialise_context(const CudaRuntime& cuda) { return cuda.free(nullptr); }

/// Allocates and frees one byte through the runtime. The call therefore waits as a real `cudaFree` would, and
/// gives the same errors, including those of an open capture.
cudaError_t free_dummy_allocation(const CudaRuntime& cuda) {
  void* dummy = nullptr;
  const cudaError_t status = cuda.malloc(&dummy, 1);
  return status == cudaSuccess ? cuda.free(dummy) : status;
}

cudaError_t allocate_from_pool(const InterceptedCall& call, Side side, void** memory, std::size_t bytes,
                               std::size_t alignment) {
  note_allocation();
  if (memory == nullptr || bytes == 0 || !uses_pools() || initialise_context(call.cuda()) != cudaSuccess)
    return forward_allocation(call);
  try {
    if (void* const pooled = intercepted::allocate(side, bytes, alignment)) {
      *memory = pooled;
      return cudaSuccess;
    }
  } catch (const std::exception& error) {
    stop_using_pools(error.what());
  }
  return forward_allocation(call);
}

/// Handles a free of an address that does not start an intercepted allocation of the right side. An address
/// inside a pool is refused, because the driver would free a whole slab that started there.
cudaError_t free_unknown_address(const InterceptedCall& call, void* memory) {
  return intercepted::is_pooled(memory) ? raise_invalid_value(call.cuda()) : call.call_original();
}

bool is_intercepted_allocation(void* memory, Side side) {
  const auto allocation = intercepted::find(memory);
  return allocation && allocation->first == memory && allocation->side == side;
}

}  // namespace

cudaError_t handle_malloc(const InterceptedCall& call, void** memory, std::size_t bytes) noexcept {
  return allocate_from_pool(call, Side::Device, memory, bytes, driver_alignment);
}

cudaError_t handle_malloc_pitch(const InterceptedCall& call, void** memory, std::size_t* pitch,
                                std::size_t width, std::size_t height) noexcept {
  const std::size_t row = (width + driver_alignment - 1) / driver_alignment * driver_alignment;
  std::size_t bytes = 0;
  if (pitch == nullptr || __builtin_mul_overflow(row, height, &bytes)) return forward_allocation(call);
  *pitch = row;
  return allocate_from_pool(call, Side::Device, memory, bytes, driver_alignment);
}

cudaError_t handle_host_alloc(const InterceptedCall& call, void** memory, std::size_t bytes,
                              unsigned flags) noexcept {
  // The pool's memory is always portable and mapped, and is never write-combined.
  if ((flags & ~unsigned{cudaHostAllocPortable | cudaHostAllocMapped}) != 0) return forward_allocation(call);
  return allocate_from_pool(call, Side::Host, memory, bytes,
                            bytes >= page_alignment ? page_alignment : driver_alignment);
}

cudaError_t forward_allocation(const InterceptedCall& call) noexcept {
  note_allocation();
  const auto trim = [] { detail::or_warn("making room for the program", intercepted::trim_pools); };
  // A failed first attempt would replace the error that the program has not read yet, so the pools are
  // trimmed beforehand.
  if (call.cuda().peek_at_last_error() != cudaSuccess) {
    trim();
    return call.call_original();
  }
  if (const cudaError_t status = call.call_original(); status != cudaErrorMemoryAllocation) return status;
  call.cuda().get_last_error();
  trim();
  return call.call_original();
}

cudaError_t handle_free(const InterceptedCall& call, Side side, void* memory) noexcept {
  if (!is_intercepted_allocation(memory, side)) return free_unknown_address(call, memory);
  const bool during_capture = capture_is_open();
  const cudaError_t status =
      during_capture ? free_dummy_allocation(call.cuda()) : initialise_context(call.cuda());
  if (status != cudaSuccess) return status;
  try {
    const bool freed = during_capture ? intercepted::free_after(memory, nullptr) : intercepted::free(memory);
    return freed ? cudaSuccess : raise_invalid_value(call.cuda());
  } catch (const std::exception&) {
    // The wait has found that the device has failed, so the runtime must report that error.
    return free_dummy_allocation(call.cuda());
  }
}

cudaError_t handle_free_async(const InterceptedCall& call, void* memory, cudaStream_t stream) noexcept {
  if (!is_intercepted_allocation(memory, Side::Device)) return free_unknown_address(call, memory);
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (const cudaError_t status = call.cuda().stream_is_capturing(stream, &capture); status != cudaSuccess)
    return status;
  try {
    if (capture == cudaStreamCaptureStatusNone && intercepted::free_after(memory, stream)) return cudaSuccess;
  } catch (const std::exception&) {
    return free_dummy_allocation(call.cuda());
  }
  return raise_invalid_value(call.cuda());
}

cudaError_t handle_mem_get_info(const InterceptedCall& call, std::size_t* free_bytes) noexcept {
  const cudaError_t status = call.call_original();
  if (status == cudaSuccess && free_bytes != nullptr)
    detail::or_warn("cudaMemGetInfo", [&] { *free_bytes += intercepted::idle_device_bytes(); });
  return status;
}

cudaError_t handle_ipc_get_mem_handle(const InterceptedCall& call, void* memory) noexcept {
  const auto allocation = intercepted::find(memory);
  if (!allocation || allocation->side == Side::Host || allocation->starts_slab) return call.call_original();
  static constinit std::atomic<bool> warned = false;
  if (!warned.exchange(true)) {
    detail::warn(
        "cudaIpcGetMemHandle is refused for a block that lies inside a pool's slab, since it would open at "
        "another address; TWINMEM_POOL=off allows it");
  }
  return raise_invalid_value(call.cuda());
}

}  // namespace twinmem::interpose
