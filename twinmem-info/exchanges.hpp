// Declares the probes that run real exchanges, to find what a program's exchanges would do. All of them are
// collective over `MPI_COMM_WORLD`.
#pragma once

#include <string>
#include <vector>

#include "findings.hpp"

namespace twinmem::info {

/// Binds a halo exchange between ranks `from` and `to`, which may be the same rank, and returns the transport
/// that it uses. `kind` describes the pair. Only those two ranks get a valid result.
PeerRoute probe_pair(const std::string& kind, int from, int to);

/// Times a halo exchange over all ranks on each transport, and checks its ghosts. Only rank 0 gets a valid
/// result.
std::vector<TransportTrial> measure_transports();

}  // namespace twinmem::info
