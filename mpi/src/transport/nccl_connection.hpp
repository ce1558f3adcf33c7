// This is the connection of the `nccl` transport. Kernels pack into device memory, which NCCL's kernel sends.
//
// NCCL has no tags and waits for ever, so the connection also checks that each message belongs to its
// exchange, and shows the driver how far a round has got. Under the host driver, a control message through
// MPI does both. Under the stream driver, each message has a header, and kernels count the rounds.
#pragma once

#include <map>
#include <memory>

#include "transport/connection.hpp"
#include "transport/nccl_communicator.hpp"

namespace twinmem::mpi::detail {

/// Says how one plan reaches its peers through NCCL.
struct NcclPeers {
  std::shared_ptr<NcclCommunicator> nccl;
  std::map<int, int> ranks;  ///< maps ranks in the plan's communicator to ranks in NCCL's
};

/// Implements `Transport::lay_out` for this connection.
void lay_out_for_nccl(Messages& messages, std::size_t& next_base);

/// The connection reads `peers` in each call of `prepare`.
std::unique_ptr<Connection> make_nccl_connection(ConnectionContext& context, const NcclPeers& peers);

}  // namespace twinmem::mpi::detail
