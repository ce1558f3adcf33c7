#include "exchange/exchange_meter.hpp"

#include <algorithm>

namespace twinmem::mpi::detail {

void ExchangeMeter::set_schedule(std::size_t stage, const Schedule& schedule, const Communicator& comm) {
  if (stage >= by_stage_.size()) by_stage_.resize(stage + 1);
  std::vector<Peer>& peers = by_stage_[stage];
  peers.clear();
  for (const auto& [transport, messages] : schedule.by_transport) {
    const WaitMeasure measure = transport->wait_measure(schedule.mode);
    for (const PeerMessages& peer : messages.peers) {
      if (peer.rank >= comm.size) continue;  // That message only saves this rank's own terms of a sum.
      if (peer.rank == comm.rank && peer.out.bytes == 0) continue;
      peers.push_back({peer.rank,
                       &plan_.peer(comm.handle, peer.rank, mpi::name_of(transport->kind()), measure),
                       peer.out.bytes, measure != WaitMeasure::None});
    }
  }
  std::ranges::sort(peers, {}, &Peer::rank);
}

void ExchangeMeter::add_rounds(std::uint64_t rounds) const noexcept {
  operation().add_calls(rounds);
  for (const std::vector<Peer>& peers : by_stage_) {
    for (const Peer& peer : peers) operation().add_bytes(rounds * peer.bytes_sent, peer.counters);
  }
}

void ExchangeMeter::add_awaited(std::size_t stage, Connection& connection) {
  awaited_.clear();
  connection.list_awaited(awaited_);
  const std::vector<Peer>& peers = by_stage_.at(stage);
  for (const Envelope& envelope : awaited_) {
    const auto peer = std::ranges::lower_bound(peers, envelope.rank, {}, &Peer::rank);
    if (peer != peers.end() && peer->rank == envelope.rank && peer->has_own_wait)
      sampler_.add(*peer->counters);
  }
}

}  // namespace twinmem::mpi::detail
