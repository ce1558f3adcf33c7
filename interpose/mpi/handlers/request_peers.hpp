// These functions remember the peers of the program's requests, so that the report can say for whom a wait
// was. They are thread-safe.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "comm/meters.hpp"

namespace twinmem::interpose {

/// Describes the messages of one call. Ranks are those of `MPI_COMM_WORLD`, and a collective call has none.
struct CallPeers {
  std::optional<int> destination = {};
  std::optional<int> awaited = {};  ///< It is the source if the call receives, and else the destination.
  std::string_view transport = {};  ///< It is a string literal.
  std::size_t bytes_sent = 0;
};

void remember_request(MPI_Request request, const CallPeers& peers);
/// Is called when MPI frees a request. MPI may reuse the handle for a request that polling never completes,
/// as with a file's request under MPICH 4.0.
void forget_request(MPI_Request request);
std::optional<CallPeers> peers_of_request(MPI_Request request);

/// Polls until all or any of the requests are complete, without freeing them, and counts that as a wait for
/// the peers of those that were not. Returns false at once if it does not know every request.
bool sample_wait(const mpi::detail::OperationMeter& meter, std::span<const MPI_Request> requests,
                 bool awaits_all);

}  // namespace twinmem::interpose
