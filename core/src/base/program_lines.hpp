// These functions find the program's own source lines on the calling thread's stack. They skip the frames of
// twinmem, of system headers, and of libraries such as libc, MPI, CUDA, Kokkos and Fortran's runtime.
//
// The file name in a result stays valid for the life of the process, and equal names have equal addresses.
// If no frame has debug information, the "file" is the name of a function, and the line is 0. The first call
// that meets a binary reads its debug information. Later calls cost a walk of the stack.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include <twinmem/call_site.hpp>
#include <twinmem/export.hpp>

namespace twinmem::detail {

/// Fills `lines`, innermost first, and returns how many it has found. The calling thread must hold no lock of
/// twinmem's, since an interpreter may have to be asked. The call works in the handler of a page fault.
TWINMEM_EXPORT std::size_t program_lines(std::span<CallSite> lines) noexcept;

/// Returns the innermost line, or an empty one if there is none.
inline CallSite program_line() noexcept {
  CallSite line;
  program_lines({&line, 1});
  return line;
}

/// Returns a line whose file name stays valid, as those above do.
TWINMEM_EXPORT CallSite intern_line(std::string_view file, int line);

/// Python's module calls this once. `line` returns the line of the script that the calling thread is running,
/// or an empty line. A script's line takes the place of the compiled frames.
TWINMEM_EXPORT void set_script_line_source(CallSite (*line)() noexcept) noexcept;

}  // namespace twinmem::detail
