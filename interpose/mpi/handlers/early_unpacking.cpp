#include "mpi/handlers/early_unpacking.hpp"

#include <vector>

#include "comm/calls.hpp"
#include "comm/internal_mpi_scope.hpp"
#include "mpi/handlers/pending_calls.hpp"

namespace twinmem::interpose {
namespace {

using mpi::detail::StreamRef;

/// Below this size, a second stream costs more than the overlap saves.
constexpr std::size_t least_bytes_to_overlap = 512 * detail::kib;
/// A call tests at most this many receives, so that the cost does not grow with the square of their number.
constexpr std::size_t most_tests = 32;

bool is_worth_overlapping(const StagedCall& call) { return call.pinned_bytes() >= least_bytes_to_overlap; }

/// Adds to `transfer` the receives that have arrived, and returns them.
std::vector<PendingCall*> add_arrivals(Transfer& transfer) {
  const mpi::detail::InternalMpiScope internal_calls;
  std::vector<PendingCall*> arrived;
  std::size_t tests = 0;
  pending_requests().for_each([&](MPI_Request request, PendingCall& call) {
    if (!call.is_active || !call.staged->needs_status() || !is_worth_overlapping(*call.staged) ||
        ++tests > most_tests)
      return;
    int is_complete = 0;
    MPI_Status status = {};
    if (PMPI_Request_get_status(request, &is_complete, &status) != MPI_SUCCESS || is_complete == 0) return;
    call.staged->add_unpacking(transfer, MPI_SUCCESS, &status);
    arrived.push_back(&call);
  });
  return arrived;
}

}  // namespace

void pack_and_unpack_arrivals(const StagedCall& call) {
  // With `MPI_THREAD_MULTIPLE`, another thread could begin to wait for a receive that this one is unpacking.
  if (!call.reads() || !is_worth_overlapping(call) || pending_requests().empty() ||
      !mpi::detail::mpi_running() || mpi::detail::any_thread_may_call_mpi()) {
    return call.pack();
  }
  Runtime& runtime = call.runtime();
  const mpi::detail::DeviceScope on_device(runtime.backend->devices(), call.device());
  const StreamRef& uploads = runtime.streams.internal(mpi::detail::InternalStream::Blocking, call.device());
  std::vector<PendingCall*> arrived;
  try {
    Transfer transfer(runtime, Packing::Unpack, uploads);
    arrived = add_arrivals(transfer);
    if (!arrived.empty()) mpi::detail::after_default_streams(runtime).make_wait(uploads);
    transfer.run();
  } catch (const std::exception&) {
    arrived.clear();  // The wait for each receive tries again, and reports the error.
  }
  try {
    call.pack();
  } catch (...) {
    runtime.copier.wait_after_failure(call.device());
    throw;
  }
  if (!arrived.empty()) runtime.streams.wait(uploads);
  for (PendingCall* const receive : arrived) receive->is_active = false;
}

}  // namespace twinmem::interpose
