#pragma once

#include <string_view>

#include "comm/calls.hpp"

namespace twinmem::mpi::detail {

/// A handle on one of the library's own communicators, whose errors are returned instead of being fatal.
struct Communicator {
  MPI_Comm handle = MPI_COMM_NULL;
  int rank = 0;
  int size = 1;
};

/// A private duplicate of a user's communicator.
class OwnedCommunicator {
 public:
  /// Collective, and it allocates nothing, so no rank can fail in it alone. `MPI_COMM_NULL` gives a
  /// communicator of this rank only. Throws `Error` for an inter-communicator, or if MPI is not running.
  OwnedCommunicator(MPI_Comm original, std::string_view operation);
  OwnedCommunicator(OwnedCommunicator&& other) noexcept;
  OwnedCommunicator& operator=(OwnedCommunicator&&) = delete;
  /// Frees it, unless a message on it may stay unmatched: that could turn up on a later communicator.
  ~OwnedCommunicator();

  const Communicator& get() const { return comm_; }

  /// Says whether this rank has left sends or receives on it that may never be matched.
  void set_loose_ends(bool loose) noexcept { loose_ends_ = loose; }

 private:
  Communicator comm_;
  bool loose_ends_ = false;
};

}  // namespace twinmem::mpi::detail
