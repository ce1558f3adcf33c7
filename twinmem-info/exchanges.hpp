// Real exchanges, to see what a program's would do. Every rank makes these calls.
#pragma once

#include <string>
#include <vector>

#include "findings.hpp"

namespace twinmem::info {

/// Binds a halo between two ranks, or a rank and itself. The result is right on those.
Peer try_pair(const std::string& kind, int from, int to);

/// Times a halo over all ranks on each transport, and checks its ghosts. The result is right on rank 0.
std::vector<Trial> try_transports();

}  // namespace twinmem::info
