#include "comm/communicator.hpp"

#include <fmt/core.h>

#include <utility>

namespace twinmem::mpi::detail {

OwnedCommunicator::OwnedCommunicator(MPI_Comm original, std::string_view operation) {
  require_mpi(operation);
  if (original == MPI_COMM_NULL) original = MPI_COMM_SELF;
  if (is_inter_communicator(original)) {
    throw Error(
        fmt::format("twinmem: {} cannot take an inter-communicator; join its groups with MPI_Intercomm_merge",
                    operation));
  }
  check(MPI_Comm_dup(original, &comm_.handle), "MPI_Comm_dup");
  MPI_Comm_set_errhandler(comm_.handle, MPI_ERRORS_RETURN);
  MPI_Comm_rank(comm_.handle, &comm_.rank);
  MPI_Comm_size(comm_.handle, &comm_.size);
}

OwnedCommunicator::OwnedCommunicator(OwnedCommunicator&& other) noexcept
    : comm_(std::exchange(other.comm_, {})), loose_ends_(other.loose_ends_) {}

OwnedCommunicator::~OwnedCommunicator() {
  if (comm_.handle == MPI_COMM_NULL || loose_ends_ || !mpi_running()) return;
  int unmatched = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm_.handle, &unmatched, MPI_STATUS_IGNORE);
  if (unmatched == 0) MPI_Comm_free(&comm_.handle);
}

}  // namespace twinmem::mpi::detail
