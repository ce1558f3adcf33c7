// This is the `ipc` connection of a bound exchange, which needs no host in a round. A sender packs straight
// into its receiver's inbox, and raises a flag in the receiver's control block, on which that rank's stream
// waits.
//
// Rounds use three inboxes in turn. Each rank signals to every peer in each round, whether it has
// data for that peer or not. A rank that has begun round n therefore knows that its peers have begun round
// n - 1, and have unpacked round n - 2, so the inbox for round n + 1 is free even if round n never ends. A
// rank that aborts stops counting rounds, so its stream writes only that inbox, and overwrites nothing that a
// peer needs.
#pragma once

#include <memory>

#include "transport/connection.hpp"

namespace twinmem::mpi::detail {

/// Implements `Transport::lay_out` for this connection.
void lay_out_inboxes(Messages& messages, std::size_t& next_base);

std::unique_ptr<Connection> make_inbox_connection(ConnectionContext& context);

}  // namespace twinmem::mpi::detail
