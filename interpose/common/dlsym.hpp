// This library replaces `dlsym`, because a CUDA runtime, static or shared, finds the driver's functions
// through it.
#pragma once

namespace twinmem::interpose {

using Dlsym = void*(void* handle, const char* name);

// Each returned function resolves `RTLD_NEXT` relative to its caller.

/// Returns the C library's `dlsym`. This library's own lookups use it, because another tool's `dlsym` would
/// make `RTLD_NEXT` relative to that tool.
Dlsym* libc_dlsym() noexcept;
/// Returns the `dlsym` that the program would reach without twinmem, which may be another tool's.
Dlsym* next_dlsym() noexcept;

}  // namespace twinmem::interpose
