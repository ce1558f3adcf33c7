#include "comm/meters.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "comm/world_ranks.hpp"

namespace twinmem::mpi::detail {

void OperationMeter::add_bytes(std::size_t bytes, PeerCounters* to) const noexcept {
  totals_->bytes_sent.fetch_add(bytes, std::memory_order_relaxed);
  if (to != nullptr) to->bytes_sent.fetch_add(bytes, std::memory_order_relaxed);
}

void OperationMeter::add_wait(Clock::duration time, std::span<PeerCounters* const> peers) const noexcept {
  totals_->wait.add(time);
  if (peers.empty()) totals_->collective_wait.add(time);
  for (PeerCounters* peer : peers) peer->wait.add(time);
}

std::unique_ptr<PlanMeter> PlanMeter::for_new_plan(std::string_view name) {
  runtime();  // A plan may be the program's first use of twinmem.
  MessageStatistics* const statistics = recorded_messages();
  if (statistics == nullptr) return nullptr;
  const CallSite site = program_line();
  return std::make_unique<PlanMeter>(*statistics, std::string(name),
                                     SourceLine{site.file != nullptr ? site.file : "", site.line});
}

std::unique_ptr<PlanMeter> PlanMeter::for_call_of(const PlanMeter* plan, std::string_view call) {
  if (plan == nullptr) return nullptr;
  std::string name =
      call.starts_with(plan->name_) ? std::string(call) : fmt::format("{}::{}", plan->name_, call);
  return std::make_unique<PlanMeter>(plan->operation_.statistics(), std::move(name), plan->site_);
}

PeerCounters& PlanMeter::peer(MPI_Comm comm, int rank, std::string_view transport, WaitMeasure measure) {
  PeerCounters*& counters = peers_[{rank, transport}];
  if (counters == nullptr) counters = &operation_.peer(world_rank_of(comm, rank), transport, measure);
  return *counters;
}

void CallTimer::stop() const noexcept {
  const Clock::duration time = Clock::now() - start_;
  meter_->add_call_time(time);
  if (kind_ == Kind::CollectiveWait) meter_->add_wait(time, {});
}

void WaitSampler::add(PeerCounters& peer) {
  if (std::ranges::find(awaited_, &peer) == awaited_.end()) awaited_.push_back(&peer);
}

void WaitSampler::end(Clock::time_point now) noexcept {
  if (since_) meter_.add_wait(now - *since_, awaited_);
  since_.reset();
  awaited_.clear();
}

}  // namespace twinmem::mpi::detail
