#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "transport/connection.hpp"

namespace twinmem::mpi::detail {

/// Holds the MPI requests of a connection's current round, and works out the connection's `Progress` from
/// them.
class RoundRequests {
 public:
  /// After this call, a round with up to that many chunks and requests each way allocates nothing.
  void reserve(std::size_t chunks, std::size_t requests);

  /// Begins a round. All receives are posted next, chunk by chunk, with `end_chunk` after each chunk's.
  void begin_round();
  Requests& receives() { return receives_; }
  void end_chunk() { receives_up_to_chunk_.push_back(receives_.size()); }
  Requests& sends() { return sends_; }
  /// Records that the round's last send has been posted.
  void end_sends() { all_sent_ = true; }

  Progress poll();
  void list_awaited(std::vector<Envelope>& awaited);
  /// Does a connection's part of `Connection::try_release`.
  bool try_release(const ReleaseLimits& limits, bool peers_have_shut_down) noexcept;

 private:
  Requests receives_;
  Requests sends_;
  std::vector<std::size_t> receives_up_to_chunk_;
  bool all_sent_ = false;
  Progress progress_;
};

}  // namespace twinmem::mpi::detail
