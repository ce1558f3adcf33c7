#pragma once

#include <memory>

#include "channel/channel.hpp"
#include "channel/nccl_communicator.hpp"

namespace twinmem::mpi::detail {

// What carries the `nccl` transport's messages: for plain exchanges, and for a bound one.
std::unique_ptr<Endpoint> make_nccl_endpoint(std::shared_ptr<NcclCommunicator> nccl, int device);
std::unique_ptr<Line> make_nccl_line(std::shared_ptr<NcclCommunicator> nccl, const Traffic& traffic,
                                     Wiring& wiring, int device);

}  // namespace twinmem::mpi::detail
