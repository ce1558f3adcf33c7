// This library stands between twinmem and MPI, as a profiler that a program links would.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include <twinmem/export.hpp>

namespace twinmem::test {

/// Makes these pages inaccessible whenever MPI itself runs, so that MPI faults if it touches a simulated
/// device's memory. Only one thread may call MPI until an empty list is given.
TWINMEM_EXPORT void hide_from_mpi(std::span<const std::span<std::byte>> pages);

/// Returns how often the profiler's wrapper of that function, such as "MPI_Send", has been called.
TWINMEM_EXPORT int profiled_calls(std::string_view name);

/// Returns the first argument of the latest call that this thread has made to MPI itself.
TWINMEM_EXPORT const void* latest_first_argument();

}  // namespace twinmem::test
