#include "comm/peer_monitor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "comm/tags.hpp"

namespace twinmem::mpi::detail {

PeerMonitor::Peers::Peers(std::span<const int> ranks, int own_rank) {
  for (const int rank : ranks) {
    if (rank != own_rank) by_rank.try_emplace(rank);
  }
  sends.reserve(by_rank.size());
}

PeerMonitor::PeerMonitor(std::shared_ptr<OwnedCommunicator> comm, Timeout timeout,
                         std::unique_ptr<PlanMeter> meter, std::optional<std::int64_t> bound_number)
    : comm_(std::move(comm)), timeout_(timeout), meter_(std::move(meter)), bound_number_(bound_number) {
  if (bound_number_) comm_->bound_tags().reserve(*bound_number_);
}

PeerMonitor::~PeerMonitor() {
  if (bound_number_) comm_->bound_tags().release(*bound_number_);
}

int PeerMonitor::shutdown_tag() const {
  return bound_number_ ? BoundTags::data_tag(*bound_number_) + 1 : tag_of(ControlTag::Shutdown);
}

void PeerMonitor::shut_down(const std::optional<Failure>& failure) noexcept {
  if (std::exchange(has_shut_down_, true)) return;
  own_failure_ = failure;
  if (own_failure_) own_failure_->joins_agreement = joins_agreement_;
  if (peers_.by_rank.empty() || !mpi_running()) return;
  const std::span<std::byte> message = failure ? writable_bytes_of(*own_failure_) : std::span<std::byte>();
  or_warn("telling peers that an exchange or a plan has ended", [&] {
    for (const auto& peer : peers_.by_rank) peers_.sends.send(comm(), message, peer.first, shutdown_tag());
  });
}

void PeerMonitor::poll() {
  if (peers_.by_rank.empty()) return;
  // Open MPI takes in what has arrived only after a probe has found nothing, so one miss proves nothing.
  for (int misses = 0; misses < 2;) {
    const std::optional<Arrival> arrival = probe(comm(), MPI_ANY_SOURCE, shutdown_tag());
    if (!arrival) {
      ++misses;
      continue;
    }
    Peer& peer = peers_.by_rank.at(arrival->rank);
    Failure failure;
    receive(comm(), *arrival, writable_bytes_of(failure));
    peer.has_shut_down = true;
    if (arrival->bytes != 0) peer.failure = failure;
  }
}

void PeerMonitor::check_awaited(std::span<const Envelope> awaited, std::uint64_t round,
                                std::optional<Clock::time_point> since) const {
  for (const Envelope& envelope : awaited) {
    const auto peer = peers_.by_rank.find(envelope.rank);
    if (peer != peers_.by_rank.end() && peer->second.failure && peer->second.failure->misses(round))
      throw PeerFailed(*peer->second.failure);
  }
  if (awaited.empty() || !since || !timeout_ || Clock::now() - *since <= *timeout_) return;
  std::set<int> ranks;
  for (const Envelope& envelope : awaited) ranks.insert(envelope.rank);
  throw Error(
      fmt::format("twinmem: rank {} did not answer rank {} within {} s; has it started this exchange?",
                  fmt::join(ranks, " or rank "), comm().rank, timeout_->count()));
}

// A blocking receive could wait for the sender to call MPI, so each message gets a request and a buffer.
void PeerMonitor::drop_unwanted_data() {
  const int tag = bound_number_ ? BoundTags::data_tag(*bound_number_) : MPI_ANY_TAG;
  for (const auto& peer : peers_.by_rank) {
    for (auto arrival = probe(comm(), peer.first, tag); arrival && arrival->tag >= first_data_tag;
         arrival = probe(comm(), peer.first, tag)) {
      unwanted_receives_.receive(comm(), unwanted_data_.emplace_back(arrival->bytes), arrival->rank,
                                 arrival->tag);
    }
  }
}

bool PeerMonitor::try_release(const ReleaseLimits& limits) noexcept {
  if (!peers_.by_rank.empty() && mpi_running()) {
    if (!limits.may_call_mpi) return false;
    // A peer's shutdown message follows all its data, so the data is dropped last.
    if (!or_warn("destroying an exchange or a plan", [&] { poll(), drop_unwanted_data(); })) return false;
    if (unwanted_receives_.are_over(true)) unwanted_data_.clear();
    if (!std::ranges::all_of(peers_.by_rank, [](const auto& peer) { return peer.second.has_shut_down; }))
      return false;
  }
  peers_have_shut_down_ = true;
  return peers_.sends.are_over(limits.may_call_mpi) && unwanted_receives_.are_over(limits.may_call_mpi);
}

void PeerMonitor::free_requests() noexcept {
  peers_.sends.free();
  unwanted_receives_.free();
}

}  // namespace twinmem::mpi::detail
