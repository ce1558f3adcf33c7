#pragma once

#include <cstdint>

#include <twinmem/stream.hpp>

namespace twinmem::detail {

using NativeStream = CUstream_st*;

using StreamId = std::uint64_t;
inline constexpr StreamId no_stream = 0;
inline constexpr StreamId any_stream = ~StreamId{0};

/// A stream for the length of one call. Only an owned stream's handle may be kept beyond that: a foreign one
/// can be destroyed, and its handle given to a new stream.
struct StreamRef {
  NativeStream native = nullptr;
  StreamId id = no_stream;
  StreamState* owned = nullptr;
  bool captured = false;  ///< its id is then `any_stream`, since replays may run anywhere

  explicit operator bool() const { return native != nullptr; }
};

}  // namespace twinmem::detail
