// What bindings and other allocators need of the registry, beyond the public calls.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include <twinmem/export.hpp>
#include <twinmem/stream.hpp>
#include <twinmem/types.hpp>

#include "base/directives.hpp"

namespace twinmem::detail::services {

/// Throws `InvalidPointer` where `release` would warn.
TWINMEM_EXPORT void release_or_throw(const void* ptr, Stream stream);

/// Adopts what another allocator has just handed out. It is `bytes` long, or one Kokkos header longer.
TWINMEM_EXPORT void notice_block(void* memory, std::size_t bytes, AllocKind kind, std::string_view label);
/// Releases a block that `notice_block` made, and leaves any other alone.
TWINMEM_EXPORT void forget_block(const void* memory) noexcept;

/// Blocks will mostly be released with no stream, so the pools keep more spare, and wait for the device less
/// often.
TWINMEM_EXPORT void expect_streamless_releases();

/// Whether the registry's and the pools' books agree with each other. No other thread may be changing them.
TWINMEM_EXPORT bool books_are_sound();

// These take any address in a block.

/// Tells check mode that host code may touch its device side.
TWINMEM_EXPORT void expose_to_host(const void* ptr) noexcept;
/// None if there is no such block, or if every device can use it.
TWINMEM_EXPORT std::optional<int> device_of_block(const void* ptr);
/// "'pressure' (8 MiB at 0x7f...)".
TWINMEM_EXPORT std::string describe_block(const void* ptr);

}  // namespace twinmem::detail::services
