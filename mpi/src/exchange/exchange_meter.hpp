#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "comm/meters.hpp"
#include "exchange/schedule.hpp"

namespace twinmem::mpi::detail {

/// Measures the rounds of one exchange, and its waits for each peer.
class ExchangeMeter {
 public:
  explicit ExchangeMeter(PlanMeter& plan) : plan_(plan), sampler_(plan.operation()) {}

  const OperationMeter& operation() const { return plan_.operation(); }
  /// Finds the counters of a stage's peers, whenever the stage gets another schedule.
  void set_schedule(std::size_t stage, const Schedule& schedule, const Communicator& comm);
  /// Any thread may make this call.
  void add_rounds(std::uint64_t rounds) const noexcept;

  // The thread that polls the connections makes these calls.

  WaitSampler& sampler() { return sampler_; }
  /// Adds the peers that a connection of that stage is waiting for to the current sample.
  void add_awaited(std::size_t stage, Connection& connection);

 private:
  struct Peer {
    int rank;
    PeerCounters* counters;
    std::size_t bytes_sent;
    bool has_own_wait;
  };

  PlanMeter& plan_;
  std::vector<std::vector<Peer>> by_stage_;  // Each stage's peers are in the order of their ranks.
  WaitSampler sampler_;
  std::vector<Envelope> awaited_;
};

}  // namespace twinmem::mpi::detail
