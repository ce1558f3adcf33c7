#pragma once

#include <cstdint>
#include <list>
#include <string_view>

#include "comm/calls.hpp"
#include "comm/retired_communicators.hpp"

namespace twinmem::mpi::detail {

/// A handle on one of the library's own communicators, whose errors are returned instead of being fatal.
struct Communicator {
  MPI_Comm handle = MPI_COMM_NULL;
  int rank = 0;
  int size = 1;
  std::int64_t id = 0;  ///< the same on all of its ranks, and unlike that of any other communicator
};

/// A private duplicate of a user's communicator.
class OwnedCommunicator {
 public:
  /// Collective, and no rank fails in it alone. `MPI_COMM_NULL` gives a communicator of this rank only.
  /// Throws `Error` for an inter-communicator, or if MPI is not running.
  OwnedCommunicator(MPI_Comm original, std::string_view operation);
  OwnedCommunicator(OwnedCommunicator&& other) noexcept;
  OwnedCommunicator& operator=(OwnedCommunicator&&) = delete;
  /// Retires the communicator, and waits for no other rank.
  ~OwnedCommunicator();

  const Communicator& get() const { return comm_; }

  /// Says whether this rank has left sends or receives on it that may never be matched.
  void set_loose_ends(bool loose) noexcept { loose_ends_ = loose; }

 private:
  Communicator comm_;
  std::list<RetiredCommunicator> record_;  // one, which the destructor hands over without allocating
  bool loose_ends_ = false;
};

}  // namespace twinmem::mpi::detail
