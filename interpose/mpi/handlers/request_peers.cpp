#include "mpi/handlers/request_peers.hpp"

#include <mutex>
#include <unordered_map>
#include <vector>

#include "comm/internal_mpi_scope.hpp"
#include "comm/never_destroyed.hpp"

namespace twinmem::interpose {
namespace {

struct KnownRequests {
  static constexpr std::size_t most = 65536;

  std::mutex mutex;
  std::unordered_map<MPI_Request, CallPeers> peers;
};

struct AwaitedRequest {
  MPI_Request handle;
  mpi::detail::PeerCounters* peer;  ///< It is null if the request has no one peer.

  /// A request that has failed is left to the program's own call.
  bool is_over() const {
    int is_complete = 0;
    MPI_Status status;
    return PMPI_Request_get_status(handle, &is_complete, &status) != MPI_SUCCESS || is_complete != 0;
  }
};

}  // namespace

void remember_request(MPI_Request request, const CallPeers& peers) {
  auto& known = mpi::detail::never_destroyed<KnownRequests>();
  const std::scoped_lock lock(known.mutex);
  if (known.peers.size() == KnownRequests::most) known.peers.clear();
  known.peers[request] = peers;
}

void forget_request(MPI_Request request) {
  auto& known = mpi::detail::never_destroyed<KnownRequests>();
  const std::scoped_lock lock(known.mutex);
  known.peers.erase(request);
}

std::optional<CallPeers> peers_of_request(MPI_Request request) {
  auto& known = mpi::detail::never_destroyed<KnownRequests>();
  const std::scoped_lock lock(known.mutex);
  const auto found = known.peers.find(request);
  return found != known.peers.end() ? std::optional(found->second) : std::nullopt;
}

bool sample_wait(const mpi::detail::OperationMeter& meter, std::span<const MPI_Request> requests,
                 bool awaits_all) {
  using mpi::detail::Clock;
  std::vector<AwaitedRequest> awaited;
  awaited.reserve(requests.size());
  for (MPI_Request request : requests) {
    if (request == MPI_REQUEST_NULL) continue;
    const std::optional<CallPeers> peers = peers_of_request(request);
    if (!peers) return false;
    awaited.push_back({request, peers->awaited ? &meter.peer(*peers->awaited, peers->transport) : nullptr});
  }
  const mpi::detail::InternalMpiScope internal_calls;
  mpi::detail::WaitSampler sampler(meter);
  for (bool is_first = true; !awaited.empty(); is_first = false) {
    // The first poll may already copy a whole message.
    if (const Clock::time_point now = Clock::now(); sampler.is_due(now)) {
      sampler.begin(now);
      for (const AwaitedRequest& request : awaited) {
        if (request.peer != nullptr) sampler.add(*request.peer);
      }
    }
    if (std::erase_if(awaited, std::mem_fn(&AwaitedRequest::is_over)) != 0 && !awaits_all) {
      // An inactive persistent request looks complete, although MPI's call does not return for it.
      if (is_first) return false;
      break;
    }
  }
  sampler.end(Clock::now());
  return true;
}

}  // namespace twinmem::interpose
