// This library replaces `dlsym`, because a CUDA runtime, static or shared, finds the driver's functions
// through it.
#pragma once

namespace twinmem::interpose::cuda {

using Dlsym = void*(void* handle, const char* name);

// For both of these functions, `RTLD_NEXT` is relative to the code that calls the result.

/// Returns the C library's `dlsym`.
Dlsym* libc_dlsym() noexcept;
/// Returns the `dlsym` that the program would reach without twinmem, which may be another tool's.
Dlsym* next_dlsym() noexcept;

}  // namespace twinmem::interpose::cuda
