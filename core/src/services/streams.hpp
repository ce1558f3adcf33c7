// Streams and events, and waiting for them.
#pragma once

#include <memory>
#include <string_view>

#include <twinmem/export.hpp>

#include "communication/communication_api.hpp"
#include "front/runtime.hpp"

namespace twinmem::detail::services {

using detail::no_stream;
using detail::runtime;
using detail::StreamId;
using detail::StreamRef;
using detail::SyncPoint;

// Both throw `Error` for a stream that is being captured.
TWINMEM_EXPORT StreamRef resolve_uncaptured(Stream stream, std::string_view operation);
TWINMEM_EXPORT void refuse_capture(const StreamRef& stream, std::string_view operation);
/// For work that can be captured. Inside a `Graph` it must be, so any other stream throws `Error`.
TWINMEM_EXPORT StreamRef resolve_capturable(Stream stream, std::string_view operation);

TWINMEM_EXPORT bool is_captured(Stream stream);
TWINMEM_EXPORT int device_of(const StreamRef& stream);
/// The library's own stream, for work that the host will wait for at once.
TWINMEM_EXPORT StreamRef blocking_stream(int device);

/// Blocks until the stream's work is over, or with no stream until all device work is.
TWINMEM_EXPORT void synchronize(const StreamRef& stream);
inline void synchronize_device() { synchronize({}); }
/// Never blocks. Throws if the stream's device has failed, as after a kernel's fault.
TWINMEM_EXPORT void require_working_device(const StreamRef& stream);

}  // namespace twinmem::detail::services
