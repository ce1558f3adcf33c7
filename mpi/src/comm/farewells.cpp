#include "comm/farewells.hpp"

#include <algorithm>
#include <utility>

#include "comm/tags.hpp"
#include "services/warnings.hpp"

namespace twinmem::mpi::detail {

Farewells::Farewells(std::shared_ptr<OwnedCommunicator> comm, std::span<const int> peers)
    : comm_(comm->get()) {
  memory_->comm = std::move(comm);
  for (const int rank : peers) {
    if (rank != comm_.rank) memory_->peers.try_emplace(rank);
  }
  close_.requests().reserve(2 * peers.size());
}

Farewells::~Farewells() {
  if (!in_force_) return;
  send(std::nullopt);
  if (mpi_running()) {
    or_warn("destroying a plan", [&] {
      for (auto& [rank, heard] : memory_->peers) {
        if (!heard.arrived)
          close_.requests().receive(comm_, writable_bytes_of(heard.failure), rank,
                                    tag_of(ControlTag::Farewell));
      }
    });
  }
  // After a failure, peers may have sent what this rank never received. That shows once their farewells are
  // here, so the communicator is kept until then.
  if (!memory_->own) memory_->comm.reset();
  close_.keep(std::move(memory_));
}

void Farewells::send(const std::optional<Failure>& failure) noexcept {
  if (std::exchange(sent_, true) || !mpi_running()) return;
  memory_->own = failure;
  const std::span<std::byte> text = failure ? writable_bytes_of(*memory_->own) : std::span<std::byte>();
  or_warn("telling peers that a plan has ended", [&] {
    for (const auto& peer : memory_->peers)
      close_.requests().send(comm_, text, peer.first, tag_of(ControlTag::Farewell));
  });
}

void Farewells::accept(const Arrival& arrival) {
  Heard& heard = memory_->peers.at(arrival.rank);
  receive(comm_, arrival, writable_bytes_of(heard.failure));
  heard.arrived = true;
  heard.failed = arrival.bytes != 0;
}

const Failure* Farewells::failure_of(int rank, std::uint64_t exchange) {
  if (rank == comm_.rank) return nullptr;
  if (const std::optional<Arrival> arrival = probe(comm_, rank, tag_of(ControlTag::Farewell)))
    accept(*arrival);
  const Heard& heard = memory_->peers.at(rank);
  return heard.failed && heard.failure.misses(exchange) ? &heard.failure : nullptr;
}

const Failure* Farewells::any_failure(std::uint64_t exchange) {
  for (const auto& peer : memory_->peers) {
    if (const Failure* const failure = failure_of(peer.first, exchange)) return failure;
  }
  return nullptr;
}

bool farewell_is_waiting(const Communicator& comm) {
  // Open MPI takes in what has come only after a probe has found nothing.
  const auto look = [&] { return probe(comm, MPI_ANY_SOURCE, tag_of(ControlTag::Farewell)).has_value(); };
  static_cast<void>(look());
  return look();
}

bool Farewells::heard_from_all() const {
  return std::ranges::all_of(memory_->peers, [](const auto& peer) { return peer.second.arrived; });
}

}  // namespace twinmem::mpi::detail
