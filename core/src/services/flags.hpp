// Streams that other processes, or a thread of the host, hold up and let go.
#pragma once

#include <span>

#include "communication/flags.hpp"
#include "services/streams.hpp"

namespace twinmem::detail::services {

using detail::abort_waits_on;
using detail::CompletionFlag;
using detail::DoubleBufferedFlag;
using detail::Flag;
using detail::read_flag;
using detail::RoundSignal;
using detail::StreamMemOp;
using detail::write_flag;

/// Whether that device's streams can take the next two calls.
TWINMEM_EXPORT bool supports_stream_mem_ops(int device);
TWINMEM_EXPORT void queue_stream_mem_ops(std::span<const StreamMemOp> steps, const StreamRef& stream);
TWINMEM_EXPORT void launch_signal(const RoundSignal& signal, const StreamRef& stream);

/// Other processes depend on this stream. A simulated one runs by itself from now on.
TWINMEM_EXPORT void let_simulated_stream_run(const StreamRef& stream);
/// A kernel's first launch may wait for every stream, which this does in its place.
TWINMEM_EXPORT void load_kernels(int device);

}  // namespace twinmem::detail::services
