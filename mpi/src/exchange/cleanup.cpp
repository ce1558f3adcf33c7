#include "exchange/cleanup.hpp"

#include <atomic>
#include <limits>
#include <thread>

#include "comm/peer_wait_pause.hpp"
#include "core/runtime.hpp"
#include "exchange/progress_thread.hpp"
#include "transport/transport.hpp"

namespace twinmem::mpi::detail {
namespace {

constinit std::atomic<bool> released_since_trim = false;

/// Frees all that it can. Memory that a peer still has mapped, or is still sending to, needs that peer to
/// make this call too, so it tries again for as long as `longest_wait`.
void release_all(const ReleaseLimits& limits, std::chrono::milliseconds longest_wait) noexcept {
  for (const Clock::time_point deadline = Clock::now() + longest_wait;; std::this_thread::yield()) {
    const bool all_released = release_deferred(limits, std::numeric_limits<std::size_t>::max());
    if ((free_unused_transport_memory() && all_released) || Clock::now() >= deadline) return;
  }
}

void release_in_trim() noexcept {
  if (in_forked_child() || Recording::on_this_thread() != nullptr) return;
  const bool peers_may_be_releasing = released_since_trim.exchange(false);
  release_all({this_thread_may_call_mpi(), true, true},
              std::chrono::milliseconds(peers_may_be_releasing ? 100 : 0));
}

/// The peers are on their way here too, and some MPIs complain of messages that nobody has received. A peer
/// whose plan outlives MPI sends nothing, so the wait is bounded.
void release_in_finalize() noexcept {
  release_all({true, true, true}, std::chrono::seconds(1));
  free_deferred_requests();
}

}  // namespace

bool any_stream_may_wait(bool or_in_programs_graph) noexcept {
  return any_plain_exchange_waits_on_a_stream() ||
         ProgressThread::instance().any_stream_may_wait(or_in_programs_graph);
}

void release_unused(Occasion occasion) noexcept {
  constexpr std::size_t most_in_use = 8;
  if (in_forked_child() || Recording::on_this_thread() != nullptr) return;
  released_since_trim = true;
  const PeerWaitPause pause;
  // An exchange in the program's own graph may wait at any time. If that also held back the buffers of plans,
  // they would never be freed.
  const bool may_wait = !any_stream_may_wait(occasion != Occasion::PlanChanges);
  const bool may_call_mpi =
      occasion == Occasion::BoundExchangeEnds ? this_thread_may_call_mpi() : mpi_running();
  release_deferred({may_call_mpi, may_wait, false}, most_in_use);
  if (may_wait) free_unused_transport_memory();
}

void release_unused_in_trim_and_finalize() {
  at_mpi_finalize(FinalizeStep::ReleaseDeferred, release_in_finalize);
  runtime().before_trim = release_in_trim;
}

}  // namespace twinmem::mpi::detail
