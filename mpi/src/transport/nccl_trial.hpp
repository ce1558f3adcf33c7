// These functions connect NCCL, and time it against staging. Without its network plug-in NCCL falls back to
// TCP and says nothing, so only a measurement shows whether it is worth using.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "comm/collective.hpp"
#include "transport/nccl_communicator.hpp"

namespace twinmem::mpi::detail {

struct NcclPeer {
  int rank;           ///< is the peer's rank in the plan's communicator
  int nccl_rank = 0;  ///< is its rank in NCCL's
  bool is_requested;  ///< one of the two ranks has requested NCCL, so the pair is not timed
};

struct NcclTrial {
  /// NCCL is faster for messages of this size and more. It is empty if NCCL is slower at the largest size.
  std::optional<std::size_t> min_bytes = {};
  std::optional<Failure> failure = {};  ///< is set if the communicator must be aborted
};

// These two functions give the same result on every rank.

/// Exchanges one byte with each peer, since NCCL connects two ranks at their first message, and blocks
/// meanwhile.
std::optional<Failure> connect_nccl(Collective& collective, const std::shared_ptr<NcclCommunicator>& nccl,
                                    std::span<const NcclPeer> peers, Timeout timeout);
/// Exchanges messages with all the peers at once, through NCCL and through the host. The slowest rank's times
/// count.
NcclTrial time_nccl(Collective& collective, const std::shared_ptr<NcclCommunicator>& nccl,
                    std::span<const NcclPeer> peers, Timeout timeout);

}  // namespace twinmem::mpi::detail
