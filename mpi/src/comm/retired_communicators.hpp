// `MPI_Comm_free` is collective and may wait for the other ranks, but a rank destroys a plan whenever it
// likes. A destructor therefore only retires its communicator. The ranks free that communicator together when
// they next duplicate one that holds all of them, and `MPI_Finalize` disposes of those that are left.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <list>

#include "comm/calls.hpp"

namespace twinmem::mpi::detail {

struct RetiredCommunicator {
  MPI_Comm handle = MPI_COMM_NULL;
  std::int64_t id = 0;
  /// This rank has left a collective request on the communicator that may never complete.
  bool has_open_request = false;
  /// The last vote was full, and some rank had not retired this communicator. Later votes leave it out until
  /// one has room, so that higher ids get counted.
  bool skipped = false;
};

/// Moves the list's elements to the process's list of retired communicators. It allocates nothing.
void retire(std::list<RetiredCommunicator>& communicators) noexcept;

/// Counts the ranks that have retired each of the communicators with the lowest ids.
struct RetiredVotes {
  struct Entry {
    static constexpr std::int64_t unused = std::numeric_limits<std::int64_t>::max();

    std::int64_t id = unused;
    int retired_on = 0;
    int unmatched_on = 0;  ///< counts the ranks on which a message may stay unmatched
  };

  /// Adds the votes of other ranks.
  void add(const RetiredVotes& other) noexcept;

  std::array<Entry, 16> entries;  ///< are in the order of their ids
};

/// Takes the retired communicators whose ranks are all in one communicator, and hides them from other threads
/// while those ranks vote on them. Nothing in this class allocates.
class RetiredCandidates {
 public:
  explicit RetiredCandidates(MPI_Comm voters) noexcept;
  RetiredCandidates(const RetiredCandidates&) = delete;
  RetiredCandidates& operator=(const RetiredCandidates&) = delete;
  ~RetiredCandidates() { retire(candidates_); }

  RetiredVotes own_votes() const noexcept;
  /// Frees each communicator that all of its ranks have retired. If a message may stay unmatched on any rank,
  /// no rank ever frees that communicator, since the message could turn up on a later one.
  void free_agreed(const RetiredVotes& all) noexcept;

 private:
  std::list<RetiredCommunicator> candidates_;  // They are in the order of their ids.
};

}  // namespace twinmem::mpi::detail
