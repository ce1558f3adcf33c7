// The functions of CUDA's driver API that the runtime lacks, or makes slower.
#pragma once

#include <cuda_runtime_api.h>
#include <array>
#include <cstdint>
#include <string_view>

struct CUctx_st;

namespace twinmem::detail::cuda {

using Context = CUctx_st*;

/// The driver's `CUstreamBatchMemOpParams`, as its waits and writes use it.
struct MemoryOperation {
  // NOLINTNEXTLINE(performance-enum-size): the driver's layout
  enum class Kind : std::uint32_t { Write32 = 2, Wait64 = 4, Write64 = 5 };

  Kind kind;
  void* address;
  std::uint64_t value;
  std::uint32_t flags = 0;  ///< a wait is for at least the value, and a write follows earlier ones
  std::array<std::uint64_t, 2> reserved = {};
};
static_assert(sizeof(MemoryOperation) == 48);

/// A name can stand for several signatures: `cuStreamGetCtx` gained an argument in CUDA 12.5. So each is
/// looked up for the version whose signature is given here. Each returns zero for success.
struct Driver {
  int (*device_handle)(int* handle, int device);
  int (*primary_context_state)(int handle, unsigned* flags, int* active);
  int (*current_context)(Context* context);
  int (*set_current_context)(Context context);
  int (*stream_context)(cudaStream_t stream, Context* context);
  /// It takes a third of the time of the runtime's call, and needs no current context for a created stream.
  int (*stream_is_capturing)(cudaStream_t stream, int* status);
  int (*device_attribute)(int* value, int attribute, int handle);
  int (*memory_operations)(cudaStream_t stream, unsigned count, MemoryOperation* operations, unsigned flags);
  /// Null before the driver of CUDA 12.5, whatever the toolkit.
  int (*record_context)(Context context, cudaEvent_t event);
  /// Null before the driver of CUDA 12.8, whatever the toolkit.
  int (*stream_device)(cudaStream_t stream, int* handle);
};

/// Throws `Error` if the driver lacks one that may not be null.
const Driver& driver();

/// Throws `Error` unless `result` is success.
void check_driver(std::string_view name, int result);
/// The driver's name for a device.
int handle_of(int device);

}  // namespace twinmem::detail::cuda
