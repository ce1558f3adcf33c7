// These functions say whether MPI may be called, and turn its error codes into exceptions.
#pragma once

#include <mpi.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include <twinmem/error.hpp>

#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

using Clock = std::chrono::steady_clock;
/// An empty timeout never passes.
using Timeout = std::optional<std::chrono::duration<double>>;

[[noreturn]] void throw_mpi_error(int code, std::string_view call);

inline void check(int code, std::string_view call) {
  if (code != MPI_SUCCESS) throw_mpi_error(code, call);
}

/// Returns true in a process that was forked from a rank. Such a process has copies of the rank's objects,
/// and must neither use nor destroy them.
bool in_forked_child() noexcept;

/// Returns true between `MPI_Init` and `MPI_Finalize`, except in a forked child.
bool mpi_running() noexcept;
/// Throws `Error` unless `mpi_running` is true.
void require_mpi(std::string_view operation);
/// Throws `Error` if MPI is not running, or if `comm` is `MPI_COMM_NULL`.
void require_communicator(MPI_Comm comm, std::string_view operation);

/// Returns true if MPI runs at `MPI_THREAD_MULTIPLE`.
bool any_thread_may_call_mpi();
/// Returns true if MPI is running, and its thread level lets this thread call it without the program knowing.
bool this_thread_may_call_mpi() noexcept;
bool is_inter_communicator(MPI_Comm comm);
/// Returns `MPI_TAG_UB`. After its first call it does not call MPI.
int largest_tag() noexcept;

/// `MPI_Finalize` takes these steps for the library, in this order.
enum class FinalizeStep : std::uint8_t {
  EndBoundExchanges,
  WaitForKernels,
  ReleaseDeferred,
  EndNccl,
  EndFreedRequests,
  FreeDatatypes
};

/// Makes `MPI_Finalize` call `work` while MPI still works. A later call for the same step replaces `work`.
void at_mpi_finalize(FinalizeStep step, void (*work)() noexcept);

}  // namespace twinmem::mpi::detail
