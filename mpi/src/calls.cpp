#include "calls.hpp"

#include <fmt/core.h>

#include <array>

namespace twinmem::mpi::detail {

void throw_mpi_error(int code, std::string_view call) {
  std::array<char, MPI_MAX_ERROR_STRING> text = {};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw Error(fmt::format("twinmem: {} failed: {}", call, text.data()));
}

bool mpi_running() noexcept {
  int started = 0;
  int finished = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&finished);
  return started != 0 && finished == 0;
}

void require_mpi(std::string_view operation) {
  if (!mpi_running()) {
    throw Error(fmt::format("twinmem: {} needs MPI: call it between MPI_Init and MPI_Finalize", operation));
  }
}

Communicator::Communicator(MPI_Comm original, std::string_view operation) {
  require_mpi(operation);
  check(MPI_Comm_dup(original == MPI_COMM_NULL ? MPI_COMM_SELF : original, &comm_), "MPI_Comm_dup");
  MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
  MPI_Comm_rank(comm_, &rank_);
  MPI_Comm_size(comm_, &size_);
}

Communicator::~Communicator() {
  if (!kept_ && mpi_running()) MPI_Comm_free(&comm_);
}

void Communicator::agree(std::string_view operation, const std::string& problem) const {
  int first = problem.empty() ? size_ : rank_;
  check(MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, comm_), "MPI_Allreduce");
  if (first == size_) return;
  std::array<char, 1024> text = {};
  problem.copy(text.data(), text.size() - 1);
  check(MPI_Bcast(text.data(), text.size(), MPI_CHAR, first, comm_), "MPI_Bcast");
  throw Error(fmt::format("twinmem: {}: on rank {}, {}", operation, first, text.data()));
}

}  // namespace twinmem::mpi::detail
