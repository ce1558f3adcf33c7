// Allocators report a request that has failed for good through this header, so that the report can show it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

namespace twinmem::detail {

struct FailedRequest {
  MemoryType type;
  std::size_t bytes;
  std::string_view label = {};
};

using OutOfMemoryListener = void(const FailedRequest& request, std::string_view message) noexcept;
void set_out_of_memory_listener(OutOfMemoryListener* listener) noexcept;

/// Tells the listener, and then throws `OutOfMemory`. The listener runs first because an exception that
/// nobody catches ends the process at once. The thread must not hold the allocator's lock, or any later one.
[[noreturn]] TWINMEM_EXPORT void throw_out_of_memory(const FailedRequest& request, std::string message);

}  // namespace twinmem::detail
