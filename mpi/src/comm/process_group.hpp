#pragma once

#include "comm/calls.hpp"

namespace twinmem::mpi::detail {

/// The processes of a communicator, in its order. No call here communicates, and it may outlive the
/// communicator.
class ProcessGroup {
 public:
  explicit ProcessGroup(MPI_Comm comm) noexcept { MPI_Comm_group(comm, &group_); }
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  ~ProcessGroup() {
    if (mpi_running()) MPI_Group_free(&group_);
  }

  /// The order does not matter.
  bool has_same_processes_as(const ProcessGroup& other) const noexcept {
    int likeness = MPI_UNEQUAL;
    MPI_Group_compare(group_, other.group_, &likeness);
    return likeness != MPI_UNEQUAL;
  }

  bool includes(const ProcessGroup& other) const noexcept {
    if (size() <= other.size()) return has_same_processes_as(other);
    for (int rank = 0; rank < other.size(); ++rank) {
      if (rank_of(other, rank) == MPI_UNDEFINED) return false;
    }
    return true;
  }

  /// The rank here of the process that has that rank in the other group, or `MPI_UNDEFINED`.
  int rank_of(const ProcessGroup& other, int rank) const noexcept {
    int translated = MPI_UNDEFINED;
    MPI_Group_translate_ranks(other.group_, 1, &rank, group_, &translated);
    return translated;
  }

 private:
  int size() const noexcept {
    int count = 0;
    MPI_Group_size(group_, &count);
    return count;
  }

  MPI_Group group_ = MPI_GROUP_NULL;
};

}  // namespace twinmem::mpi::detail
