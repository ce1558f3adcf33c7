#pragma once

#include "transport/channel.hpp"

namespace twinmem::mpi::detail {

// `Channel::lay_out` and `Channel::wire`, for a bound exchange between ranks on one node.
void lay_out_for_ipc_line(Traffic& traffic, std::size_t& next_base);
void wire_ipc_line(const ChannelContext& context, const Traffic& traffic, Wiring& wiring);

}  // namespace twinmem::mpi::detail
