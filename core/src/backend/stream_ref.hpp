#pragma once

#include <cstdint>

#include <twinmem/stream.hpp>

struct CUevent_st;

namespace twinmem::detail {

using NativeStream = CUstream_st*;
using NativeEvent = CUevent_st*;

/// This is the value of `cudaStreamPerThread`. Work on that stream follows earlier work on the legacy default
/// stream.
inline constexpr std::uintptr_t per_thread_handle = 2;
/// This is the value of `cudaStreamLegacy`.
inline constexpr std::uintptr_t legacy_handle = 1;

/// Identifies a stream for the life of the process. A handle does not, since CUDA reuses handles.
using StreamId = std::uint64_t;
inline constexpr StreamId no_stream = 0;
inline constexpr StreamId any_stream = ~StreamId{0};

/// Refers to a stream for the length of one call. A foreign stream is one that twinmem neither owns nor has
/// borrowed. The program may destroy it at any time, so its handle must not be used after the call.
struct StreamRef {
  NativeStream native = nullptr;
  StreamId id = no_stream;
  StreamState* state = nullptr;  ///< It is null for a foreign stream.
  bool captured = false;         ///< The id is then `any_stream`, since the graph may be launched anywhere.

  explicit operator bool() const { return native != nullptr; }
};

}  // namespace twinmem::detail
