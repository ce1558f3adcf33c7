#include "comm/communicator.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <new>
#include <utility>

namespace twinmem::mpi::detail {
namespace {

/// Each process counts from a random start of 62 bits, so that no two give the same number.
std::int64_t unused_id() noexcept {
  static std::atomic<std::int64_t> next = [] {
    std::uint64_t bits = 0;
    if (getentropy(&bits, sizeof bits) != 0) bits = static_cast<std::uint64_t>(gethostid() ^ getpid()) << 32U;
    return static_cast<std::int64_t>(bits >> 2U);
  }();
  return ++next;
}

}  // namespace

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
  free_retired_communicators(comm_);

  std::array<std::int64_t, 2> least = {unused_id(), comm_.size};
  auto& [id, rank_without_memory] = least;
  try {
    record_.emplace_back();
  } catch (const std::bad_alloc&) {
    rank_without_memory = comm_.rank;
  }
  check(MPI_Allreduce(MPI_IN_PLACE, least.data(), least.size(), MPI_INT64_T, MPI_MIN, comm_.handle),
        "MPI_Allreduce");
  comm_.id = id;
  if (rank_without_memory == comm_.size) return;
  MPI_Comm_free(&comm_.handle);
  throw OutOfMemory(
      fmt::format("twinmem: {}: on rank {}, the host is out of memory", operation, rank_without_memory));
}

OwnedCommunicator::OwnedCommunicator(OwnedCommunicator&& other) noexcept
    : comm_(std::exchange(other.comm_, {})),
      record_(std::move(other.record_)),
      loose_ends_(other.loose_ends_) {}

OwnedCommunicator::~OwnedCommunicator() {
  if (comm_.handle == MPI_COMM_NULL || !mpi_running()) return;
  record_.front() = {comm_.handle, comm_.id, loose_ends_};
  retire(record_);
}

}  // namespace twinmem::mpi::detail
