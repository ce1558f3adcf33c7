#include "transport/round_requests.hpp"

namespace twinmem::mpi::detail {

void RoundRequests::reserve(std::size_t chunks, std::size_t requests) {
  receives_up_to_chunk_.reserve(chunks);
  receives_.reserve(requests);
  sends_.reserve(requests);
}

void RoundRequests::begin_round() {
  receives_.clear();
  sends_.clear();
  receives_up_to_chunk_.clear();
  all_sent_ = false;
  ++progress_.begun;
  progress_.arrived = 0;
}

Progress RoundRequests::poll() {
  if (!progress_.is_waiting()) return progress_;
  std::size_t& arrived = progress_.arrived;
  while (arrived < receives_up_to_chunk_.size() && receives_.test(receives_up_to_chunk_[arrived])) ++arrived;
  if (arrived < receives_up_to_chunk_.size()) return progress_;
  arrived = Progress::all_chunks;
  if (all_sent_ && sends_.test()) progress_.complete = progress_.begun;
  return progress_;
}

void RoundRequests::list_awaited(std::vector<Envelope>& awaited) {
  receives_.list_unfinished(awaited);
  sends_.list_unfinished(awaited);
}

bool RoundRequests::try_release(const ReleaseLimits& limits, bool peers_have_shut_down) noexcept {
  // Until the peers have shut down, the receives stay posted, so that a late peer's sends can complete.
  if (peers_have_shut_down && limits.may_call_mpi) receives_.cancel_receives();
  return receives_.are_over(limits.may_call_mpi) && sends_.are_over(limits.may_call_mpi);
}

}  // namespace twinmem::mpi::detail
