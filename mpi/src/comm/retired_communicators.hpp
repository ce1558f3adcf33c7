// `MPI_Comm_free` is collective and may wait for the other ranks, but a rank destroys a plan whenever it
// likes. So a destructor only retires its communicator. The ranks free it together when they next duplicate a
// communicator that holds all of them, and `MPI_Finalize` disposes of those that are left.
#pragma once

#include <cstdint>
#include <list>

#include "comm/calls.hpp"

namespace twinmem::mpi::detail {

struct Communicator;

struct RetiredCommunicator {
  MPI_Comm handle = MPI_COMM_NULL;
  std::int64_t id = 0;      ///< the same on all of its ranks, and unlike that of any other communicator
  bool loose_ends = false;  ///< this rank has left sends or receives on it that may never be matched
};

/// Takes the elements of the list. It allocates nothing, and calls no MPI.
void retire(std::list<RetiredCommunicator>& communicators) noexcept;

/// Collective, and allocates nothing. Frees each communicator whose ranks are all in `comm` and have all
/// retired it. If a message on it may stay unmatched on any rank, no rank ever frees it, since that message
/// could turn up on a later communicator.
void free_retired_communicators(const Communicator& comm);

}  // namespace twinmem::mpi::detail
