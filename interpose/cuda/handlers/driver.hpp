// The handlers make their own calls through these functions, which are the driver's and not the entry points.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/call.hpp"
#include "front/interception.hpp"

namespace twinmem::interpose::cuda {

/// This is `CUdeviceptr`. With unified addressing, it holds host addresses too.
using Address = std::uintptr_t;
using ContextHandle = struct DriverContext*;
using EventHandle = struct DriverEvent*;
using detail::NativeStream;

inline constexpr unsigned non_blocking_stream = 1;  // This is CU_STREAM_NON_BLOCKING.

/// driver.cpp shows which function of the driver each member is.
struct Driver {
  Result (*current_context)(ContextHandle* context);
  Result (*set_current_context)(ContextHandle context);
  Result (*context_id)(ContextHandle context, std::uint64_t* id);
  Result (*current_device)(int* device);
  Result (*primary_context_state)(int device, unsigned* flags, int* active);
  Result (*device_attribute)(int* value, int attribute, int device);
  Result (*allocate)(Address* memory, std::size_t bytes);
  Result (*free)(Address memory);
  Result (*allocate_pinned)(void** memory, std::size_t bytes, unsigned flags);
  Result (*free_pinned)(Address memory);
  Result (*memory_info)(std::size_t* free_bytes, std::size_t* total_bytes);
  Result (*pointer_attributes)(unsigned count, const int* attributes, void** values, Address address);
  Result (*fill)(Address memory, unsigned char value, std::size_t bytes, NativeStream stream);
  Result (*copy)(void* to, const void* from, std::size_t bytes, NativeStream stream);
  Result (*create_stream)(NativeStream* stream, unsigned flags);
  Result (*synchronize_stream)(NativeStream stream);
  Result (*stream_id)(NativeStream stream, std::uint64_t* id);
  Result (*stream_is_capturing)(NativeStream stream, int* status);
  Result (*exchange_capture_mode)(int* mode);
  Result (*launch_host_function)(NativeStream stream, void (*function)(void*), void* data);
  Result (*create_event)(EventHandle* event, unsigned flags);
  Result (*record_event)(EventHandle event, NativeStream stream);
  Result (*synchronize_event)(EventHandle event);
  Result (*elapsed_time)(float* milliseconds, EventHandle begin, EventHandle end);
  Result (*destroy_event)(EventHandle event);
};

/// Finds the driver's functions at its first call. Returns false, and warns once, if the driver lacks one.
bool find_driver_functions(FindOriginal* find_original) noexcept;
/// `find_driver_functions` must have succeeded.
const Driver& driver() noexcept;

/// Holds what the driver knows of an address. All members are zero for memory that it does not know.
struct PointerInfo {
  bool is_known;
  bool is_plain_device_memory;  ///< The memory is on a device, and is not managed.
  bool is_pinned;               ///< The memory is pinned host memory.
  int device;
  std::uint64_t buffer_id;  ///< The driver gives each allocation an id that it never reuses.
  Address start;            ///< `start` and `bytes` give the allocation that holds the address.
  std::size_t bytes;
  /// The driver maps memory in multiples of 2 MiB, and may put several allocations in one such mapping.
  Address mapping_start;
  std::size_t mapping_bytes;
  std::uint64_t mapping_id;  ///< The driver reuses a mapping's address, but not its id.
};
PointerInfo pointer_info(Address address) noexcept;
/// Returns 0 unless an allocation holds the address.
std::uint64_t buffer_id_of(Address address) noexcept;

/// Also returns true if the driver cannot say.
bool is_being_captured(NativeStream stream) noexcept;

/// Puts the thread in relaxed capture mode, and returns the mode that it had.
int relax_capture_mode() noexcept;

/// Keeps the calls in a scope from invalidating the program's stream captures.
class RelaxedCaptureMode {
 public:
  RelaxedCaptureMode() noexcept : before_(relax_capture_mode()) {}
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;
  ~RelaxedCaptureMode() { driver().exchange_capture_mode(&before_); }

 private:
  int before_;
};

}  // namespace twinmem::interpose::cuda
