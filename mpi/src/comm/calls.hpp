// Whether MPI may be called, and what its answers mean.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <string_view>

#include <twinmem/error.hpp>

#include "services/warnings.hpp"

namespace twinmem::mpi::detail {

using namespace twinmem::detail::services;  // NOLINT(google-build-using-namespace): the door into core

[[noreturn]] void throw_mpi_error(int code, std::string_view call);

inline void check(int code, std::string_view call) {
  if (code != MPI_SUCCESS) throw_mpi_error(code, call);
}

/// True in a process that was forked from a rank. It has copies of the rank's objects, and must leave them
/// alone.
bool in_forked_child() noexcept;

/// Between `MPI_Init` and `MPI_Finalize`, in a rank.
bool mpi_running() noexcept;
void require_mpi(std::string_view operation);

/// Also throws `Error` for `MPI_COMM_NULL`.
void require_communicator(MPI_Comm comm, std::string_view operation);
/// At `MPI_THREAD_MULTIPLE`.
bool any_thread_may_call_mpi();
bool is_inter_communicator(MPI_Comm comm);

/// What `MPI_Finalize` does for the library, in order.
enum class FinalizeStep : std::uint8_t { EndBoundExchanges, WaitForKernels, EndConversations, EndNccl };

/// Has `MPI_Finalize` call `work` while MPI still works. A step has one function, however often it is given.
void at_mpi_finalize(FinalizeStep step, void (*work)() noexcept);

}  // namespace twinmem::mpi::detail
