#include "comm/collective.hpp"

#include <fmt/core.h>

#include <optional>
#include <string>

namespace twinmem::mpi::detail {

namespace {

/// The failure of the lowest rank that has one.
std::optional<Failure> first_failure(const Communicator& comm, std::optional<Failure> own) {
  int first = own ? comm.rank : comm.size;
  check(MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, comm.handle), "MPI_Allreduce");
  if (first == comm.size) return std::nullopt;
  Failure failure = own.value_or(Failure{});
  check(MPI_Bcast(&failure, sizeof failure, MPI_BYTE, first, comm.handle), "MPI_Bcast");
  return failure;
}

Failure shared_failure(const Communicator& comm) {
  try {
    throw;
  } catch (const Failure& from_a_checkpoint) {
    return from_a_checkpoint;
  } catch (...) {
    return *first_failure(comm, Failure::of_current_exception(comm.rank));
  }
}

}  // namespace

void checkpoint(const Communicator& comm) {
  if (const std::optional<Failure> failure = first_failure(comm, std::nullopt)) throw Failure(*failure);
}

bool on_any_rank(const Communicator& comm, bool holds) {
  int any = holds ? 1 : 0;
  check(MPI_Allreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_MAX, comm.handle), "MPI_Allreduce");
  return any != 0;
}

void fail_on_every_rank(const Communicator& comm, std::string_view operation) {
  const Failure failure = shared_failure(comm);
  const std::string text =
      fmt::format("twinmem: {}: on rank {}, {}", operation, failure.rank, failure.cause());
  if (failure.kind == Failure::Kind::OutOfMemory) throw OutOfMemory(text);
  if (failure.kind == Failure::Kind::InvalidPointer) throw InvalidPointer(text);
  throw Error(text);
}

}  // namespace twinmem::mpi::detail
