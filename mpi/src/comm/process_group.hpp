// Wraps an `MPI_Group`, to compare the processes of communicators and to translate their ranks.
#pragma once

#include <utility>

#include "comm/calls.hpp"

namespace twinmem::mpi::detail {

/// Owns the group of a communicator. No method communicates, and the object may outlive the communicator.
class ProcessGroup {
 public:
  explicit ProcessGroup(MPI_Comm comm) noexcept { MPI_Comm_group(comm, &group_); }
  /// Returns the group whose ranks a message on `comm` names, which is an inter-communicator's remote group.
  static ProcessGroup of_peers(MPI_Comm comm) {
    MPI_Group group = MPI_GROUP_NULL;
    is_inter_communicator(comm) ? MPI_Comm_remote_group(comm, &group) : MPI_Comm_group(comm, &group);
    return {std::in_place, group};
  }
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  ~ProcessGroup() {
    if (mpi_running()) MPI_Group_free(&group_);
  }

  /// Returns true if both groups have the same processes, in any order.
  bool has_same_processes_as(const ProcessGroup& other) const noexcept {
    int comparison = MPI_UNEQUAL;
    MPI_Group_compare(group_, other.group_, &comparison);
    return comparison != MPI_UNEQUAL;
  }

  bool includes(const ProcessGroup& other) const noexcept {
    if (size() <= other.size()) return has_same_processes_as(other);
    for (int rank = 0; rank < other.size(); ++rank) {
      if (rank_of(other, rank) == MPI_UNDEFINED) return false;
    }
    return true;
  }

  /// Translates `rank` in `other` to a rank in this group. Returns `MPI_UNDEFINED` if the process is not in
  /// this group.
  int rank_of(const ProcessGroup& other, int rank) const noexcept {
    int translated = MPI_UNDEFINED;
    MPI_Group_translate_ranks(other.group_, 1, &rank, group_, &translated);
    return translated;
  }

 private:
  ProcessGroup(std::in_place_t /*takes_ownership*/, MPI_Group group) noexcept : group_(group) {}

  int size() const noexcept {
    int count = 0;
    MPI_Group_size(group_, &count);
    return count;
  }

  MPI_Group group_ = MPI_GROUP_NULL;
};

}  // namespace twinmem::mpi::detail
