// Declares the functions that run in place of the CUDA runtime's calls. Each returns what the CUDA call
// would.
//
// These signatures and the layouts of the two types are compiled into programs that link
// `twinmem::interpose`, so changing any of them needs a new SONAME.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

namespace twinmem::interpose {

/// Points to functions of the program's own CUDA runtime, which holds the program's last error.
struct CudaRuntime {
  cudaError_t (*malloc)(void**, std::size_t);
  cudaError_t (*free)(void*);
  cudaError_t (*peek_at_last_error)();
  cudaError_t (*get_last_error)();
  cudaError_t (*memcpy_async)(void*, const void*, std::size_t, cudaMemcpyKind, cudaStream_t);
  cudaError_t (*stream_synchronize)(cudaStream_t);
  cudaError_t (*stream_is_capturing)(cudaStream_t, cudaStreamCaptureStatus*);
};

/// Holds an intercepted call with its arguments. The class uses nothing of the C++ library, because the
/// program may be written in C.
class InterceptedCall {
 public:
  template <class Original>
  InterceptedCall(const CudaRuntime& runtime, const Original& original)
      : cuda_(&runtime),
        original_(&original),
        run_([](const void* function) { return (*static_cast<const Original*>(function))(); }) {}

  const CudaRuntime& cuda() const { return *cuda_; }
  /// Makes the call in the program's runtime, with the program's arguments.
  cudaError_t call_original() const { return run_(original_); }

 private:
  const CudaRuntime* cuda_;
  const void* original_;
  cudaError_t (*run_)(const void*);
};

/// Serves `cudaMalloc` from the current device's pool.
TWINMEM_EXPORT cudaError_t handle_malloc(const InterceptedCall& call, void** memory,
                                         std::size_t bytes) noexcept;
/// Serves `cudaMallocPitch` from the current device's pool, with rows padded to 512 bytes.
TWINMEM_EXPORT cudaError_t handle_malloc_pitch(const InterceptedCall& call, void** memory, std::size_t* pitch,
                                               std::size_t width, std::size_t height) noexcept;
/// Serves `cudaMallocHost` and `cudaHostAlloc` from the pinned pool, unless `flags` ask for write-combined
/// memory.
TWINMEM_EXPORT cudaError_t handle_host_alloc(const InterceptedCall& call, void** memory, std::size_t bytes,
                                             unsigned flags) noexcept;
/// Forwards an allocation that the pools do not serve. If memory runs out, it trims the pools and tries
/// again.
TWINMEM_EXPORT cudaError_t forward_allocation(const InterceptedCall& call) noexcept;
/// Handles `cudaFree` or `cudaFreeHost`, as `side` says. It waits for the device, and returns the memory to
/// its pool.
TWINMEM_EXPORT cudaError_t handle_free(const InterceptedCall& call, Side side, void* memory) noexcept;
/// Handles `cudaFreeAsync` without waiting. The memory is reused after the work on `stream`.
TWINMEM_EXPORT cudaError_t handle_free_async(const InterceptedCall& call, void* memory,
                                             cudaStream_t stream) noexcept;
/// Forwards `cudaMemGetInfo`, and adds to `free_bytes` the memory that the pools could give back.
TWINMEM_EXPORT cudaError_t handle_mem_get_info(const InterceptedCall& call, std::size_t* free_bytes) noexcept;
/// Forwards `cudaIpcGetMemHandle`, but refuses pooled memory that does not start a slab.
TWINMEM_EXPORT cudaError_t handle_ipc_get_mem_handle(const InterceptedCall& call, void* memory) noexcept;

/// Makes a large copy between pageable memory and pooled device memory with twinmem's copy threads, after
/// waiting for `stream`. It forwards every other copy.
TWINMEM_EXPORT cudaError_t handle_memcpy(const InterceptedCall& call, void* to, const void* from,
                                         std::size_t bytes, cudaMemcpyKind kind,
                                         cudaStream_t stream) noexcept;

/// Forwards a call that begins a capture, and counts the capture as open.
TWINMEM_EXPORT cudaError_t handle_begin_capture(const InterceptedCall& call) noexcept;
/// Forwards `cudaStreamEndCapture`, and counts the capture as closed.
TWINMEM_EXPORT cudaError_t handle_end_capture(const InterceptedCall& call) noexcept;
/// Drops the current device's intercepted allocations, and forwards `cudaDeviceReset`. The pools serve
/// nothing afterwards, because a reset also destroys twinmem's streams and events.
TWINMEM_EXPORT cudaError_t handle_device_reset(const InterceptedCall& call) noexcept;
/// Returns true if the program has tried to allocate through an intercepted call.
TWINMEM_EXPORT bool any_allocation_seen() noexcept;

}  // namespace twinmem::interpose
