#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string_view>

#include "comm/bound_tags.hpp"
#include "comm/calls.hpp"
#include "comm/retired_communicators.hpp"

namespace twinmem::mpi::detail {

/// Names one of the library's own communicators, on which MPI returns errors instead of aborting.
struct Communicator {
  MPI_Comm handle = MPI_COMM_NULL;
  int rank = 0;
  int size = 1;
  std::int64_t id = 0;  ///< is the same on all of its ranks, and differs from that of any other communicator
};

/// Owns a private duplicate of a communicator.
class OwnedCommunicator {
 public:
  /// `Shared` reuses the last duplicate that was made in this way, if all ranks still have it.
  enum class Sharing : std::uint8_t { Exclusive, Shared };

  /// This call is collective, and fails on every rank or on none. It takes `MPI_COMM_NULL` for
  /// `MPI_COMM_SELF`. Throws `Error` for an inter-communicator, or if MPI is not running.
  static std::shared_ptr<OwnedCommunicator> duplicate(MPI_Comm original, std::string_view operation,
                                                      Sharing sharing = Sharing::Exclusive);

  OwnedCommunicator() = default;
  OwnedCommunicator(const OwnedCommunicator&) = delete;
  OwnedCommunicator& operator=(const OwnedCommunicator&) = delete;
  /// Retires the communicator, and waits for no other rank.
  ~OwnedCommunicator();

  const Communicator& get() const { return comm_; }
  BoundTags& bound_tags() { return bound_tags_; }

  /// Returns 0 or 1, which changes with each agreement on this communicator.
  int agreement_parity() const { return agreement_parity_; }
  void count_agreement() { agreement_parity_ ^= 1; }

  /// Records that a rank has left an agreement unfinished. No collective call may follow on this
  /// communicator.
  void abandon() noexcept { record_.front().has_open_request = true; }
  bool is_abandoned() const { return record_.front().has_open_request; }

 private:
  Communicator comm_;
  std::list<RetiredCommunicator> record_{1};  // The destructor hands this node over without allocating.
  BoundTags bound_tags_;
  int agreement_parity_ = 0;
};

}  // namespace twinmem::mpi::detail
