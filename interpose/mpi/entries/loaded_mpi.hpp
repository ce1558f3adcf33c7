// These functions find the program's MPI, and load twinmem_mpi if it was built for that MPI. This library
// links neither, so that a program with another MPI, or with none, loads nothing more.
#pragma once

#include <atomic>

#include "mpi/call.hpp"

namespace twinmem::interpose {

/// Returns the function that a call of `symbol` would reach without twinmem, or null.
void* find_original(const char* symbol) noexcept;

/// This is the latest result of `load_handler`.
inline constinit std::atomic<CallHandler*> loaded_handler = nullptr;

/// Returns the function that stages calls. Returns null if no MPI is loaded yet, or if twinmem was built for
/// another MPI, which the first call says in a warning.
CallHandler* load_handler() noexcept;

/// Says that the program has called a function which its MPI lacks.
void report_missing_function(const char* symbol) noexcept;

}  // namespace twinmem::interpose
