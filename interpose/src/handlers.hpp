// What twinmem does in place of the CUDA runtime's calls.
//
// Programs that link `twinmem::interpose` have these calls and this layout of `Cuda` compiled in, so neither
// may change.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

namespace twinmem::interpose {

/// The program's own runtime, which has its last-error slot.
struct Cuda {
  cudaError_t (*malloc)(void**, std::size_t);
  cudaError_t (*free)(void*);
  cudaError_t (*peek_at_last_error)();
  cudaError_t (*get_last_error)();
  cudaError_t (*memcpy_async)(void*, const void*, std::size_t, cudaMemcpyKind, cudaStream_t);
  cudaError_t (*stream_synchronize)(cudaStream_t);
  cudaError_t (*stream_is_capturing)(cudaStream_t, cudaStreamCaptureStatus*);
};

/// A call that has been intercepted. It needs no C++ library, since a C program may be making it.
class Call {
 public:
  template <class Original>
  Call(const Cuda& runtime, const Original& original)
      : cuda_(&runtime),
        original_(&original),
        run_([](const void* function) { return (*static_cast<const Original*>(function))(); }) {}

  const Cuda& cuda() const { return *cuda_; }
  /// Makes it as the program did.
  cudaError_t pass_on() const { return run_(original_); }

 private:
  const Cuda* cuda_;
  const void* original_;
  cudaError_t (*run_)(const void*);
};

// allocation.cpp
TWINMEM_EXPORT cudaError_t allocate(const Call& call, void** memory, std::size_t bytes) noexcept;
TWINMEM_EXPORT cudaError_t allocate_pitched(const Call& call, void** memory, std::size_t* pitch,
                                            std::size_t width, std::size_t height) noexcept;
TWINMEM_EXPORT cudaError_t allocate_pinned(const Call& call, void** memory, std::size_t bytes,
                                           unsigned flags) noexcept;
/// For what the pools do not serve: if memory runs out, it trims them and tries again.
TWINMEM_EXPORT cudaError_t allocate_elsewhere(const Call& call) noexcept;
TWINMEM_EXPORT cudaError_t release(const Call& call, Side side, void* memory) noexcept;
TWINMEM_EXPORT cudaError_t release_on(const Call& call, void* memory, cudaStream_t stream) noexcept;
TWINMEM_EXPORT cudaError_t count_free(const Call& call, std::size_t* free_bytes) noexcept;
TWINMEM_EXPORT cudaError_t share(const Call& call, void* memory) noexcept;

// copies.cpp
TWINMEM_EXPORT cudaError_t copy(const Call& call, void* to, const void* from, std::size_t bytes,
                                cudaMemcpyKind kind, cudaStream_t stream) noexcept;

// state.cpp
TWINMEM_EXPORT cudaError_t begin_capture(const Call& call) noexcept;
TWINMEM_EXPORT cudaError_t end_capture(const Call& call) noexcept;
TWINMEM_EXPORT cudaError_t reset_device(const Call& call) noexcept;
/// Whether the program has tried to allocate through any of these.
TWINMEM_EXPORT bool any_allocation_seen() noexcept;

}  // namespace twinmem::interpose
