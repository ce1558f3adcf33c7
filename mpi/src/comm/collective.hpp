// The one way for all ranks to agree that a step failed.
//
// A rank that throws inside `collectively` takes its exception to the next checkpoint that the others reach,
// whichever that is. So no rank is left waiting if all code in it keeps one rule: call `checkpoint` before
// each round of communication, and throw nothing from there until that round is over.
#pragma once

#include <span>
#include <string_view>

#include "comm/communicator.hpp"
#include "comm/failure.hpp"

namespace twinmem::mpi::detail {

/// Collective. If any rank has failed, it throws the lowest one's `Failure`, which only `collectively`
/// catches.
void checkpoint(const Communicator& comm);

/// Collective, and no checkpoint: every rank must be known to get here.
bool on_any_rank(const Communicator& comm, bool holds);

/// A checkpoint, and then a reduction in place.
template <class T>
void reduce_over_ranks(const Communicator& comm, std::span<T> values, MPI_Datatype type, MPI_Op operation) {
  checkpoint(comm);
  check(MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), type, operation,
                      comm.handle),
        "MPI_Allreduce");
}

/// Call it in a handler. It brings the exception to the others' checkpoint, and throws what all then throw.
[[noreturn]] void fail_on_every_rank(const Communicator& comm, std::string_view operation);

/// Runs `work` on every rank. If it throws on any, all throw the same error, which names the rank and the
/// cause.
template <class Work>
void collectively(const Communicator& comm, std::string_view operation, const Work& work) {
  try {
    work();
    checkpoint(comm);
  } catch (...) {
    fail_on_every_rank(comm, operation);
  }
}

}  // namespace twinmem::mpi::detail
