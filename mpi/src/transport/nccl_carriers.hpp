#pragma once

#include <map>
#include <memory>

#include "transport/channel.hpp"
#include "transport/nccl_communicator.hpp"

namespace twinmem::mpi::detail {

/// How one plan reaches its peers through NCCL.
struct NcclLink {
  std::shared_ptr<NcclCommunicator> nccl;
  std::map<int, int> ranks;  ///< from the plan's communicator to NCCL's
};

void lay_out_for_nccl(Traffic& traffic, std::size_t& next_base);

// What carries the `nccl` transport's messages: for plain exchanges, and for a bound one.
/// The link outlives the endpoint.
std::unique_ptr<Endpoint> make_nccl_endpoint(const NcclLink& link, Timeout timeout);
std::unique_ptr<Line> make_nccl_line(const NcclLink& link, const Traffic& traffic, Wiring& wiring);

}  // namespace twinmem::mpi::detail
