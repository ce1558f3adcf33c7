// Streams that other processes, or a thread of the host, hold up and let go.
#pragma once

#include <span>

#include "base/flags.hpp"
#include "services/streams.hpp"

namespace twinmem::detail::services {

using detail::CompletionFlag;
using detail::Flag;
using detail::FlagStep;
using detail::Gate;
using detail::let_go_of;
using detail::read_flag;
using detail::Signal;
using detail::write_flag;

/// Whether that device's streams can take the next two calls.
TWINMEM_EXPORT bool has_flags(int device);
TWINMEM_EXPORT void use_flags(std::span<const FlagStep> steps, const StreamRef& stream);
TWINMEM_EXPORT void launch_signal(const Signal& signal, const StreamRef& stream);

/// Other processes depend on this stream. A simulated one runs by itself from now on.
TWINMEM_EXPORT void run_unattended(const StreamRef& stream);
/// A kernel's first launch may wait for every stream, which this does in its place.
TWINMEM_EXPORT void load_kernels(int device);

}  // namespace twinmem::detail::services
