// Times NCCL against staging. Without its network plug-in NCCL falls back to TCP and says nothing, so only a
// measurement shows whether it is worth using.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "transport/channel.hpp"
#include "transport/nccl_communicator.hpp"

namespace twinmem::mpi::detail {

/// A peer's rank in a plan's communicator, and in NCCL's.
struct NcclPeer {
  int rank;
  int nccl_rank;
};

struct NcclTrial {
  /// NCCL is faster for messages of this size and more. It is empty if NCCL is slower at the largest size.
  std::optional<std::size_t> least_bytes = {};
  std::optional<Failure> failure = {};  ///< the communicator must then be aborted
};

// These two are collective, inside `collectively`, and give the same result on every rank.

/// NCCL connects two ranks at their first message, and blocks meanwhile.
std::optional<Failure> connect_nccl(const Communicator& comm, const std::shared_ptr<NcclCommunicator>& nccl,
                                    std::span<const NcclPeer> peers, Timeout timeout);
/// Exchanges messages with all the peers at once, both ways. The slowest rank's times count.
NcclTrial time_nccl(const Communicator& comm, const std::shared_ptr<NcclCommunicator>& nccl,
                    std::span<const NcclPeer> peers, Timeout timeout);

}  // namespace twinmem::mpi::detail
