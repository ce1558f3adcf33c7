// Every intercepted call arrives here. The calls to MPI stand outside any `try` and any `noexcept` function,
// because a program's error handler may throw through them.
#include "comm/internal_mpi_scope.hpp"

#include "mpi/handlers/address_lookup.hpp"
#include "mpi/handlers/early_unpacking.hpp"
#include "mpi/handlers/errors.hpp"
#include "mpi/handlers/freed_requests.hpp"
#include "mpi/handlers/measured_call.hpp"
#include "mpi/handlers/mpi_support.hpp"
#include "mpi/handlers/packing_calls.hpp"
#include "mpi/handlers/requests.hpp"

namespace twinmem::interpose {
namespace {

using SplitCollectives = PendingCalls<MPI_File>;

/// A file has at most one split collective at a time.
SplitCollectives& split_collectives() noexcept { return mpi::detail::never_destroyed<SplitCollectives>(); }

int unpack_after(const Arguments& arguments, const StagedCall& staged, int result, const MPI_Status* status) {
  const int error = run_and_catch(arguments.function(), [&] { staged.unpack(result, status); });
  return error != MPI_SUCCESS ? raise_error(arguments, error) : result;
}

int make_blocking_call(Arguments& arguments, const StagedCall& staged) {
  MPI_Status own_status = {};
  if (!staged.needs_status()) return unpack_after(arguments, staged, arguments.call_mpi(), nullptr);
  if (arguments.is<MPI_Status*>(Parameter::Status, MPI_STATUS_IGNORE))
    arguments.set(Parameter::Status, &own_status);
  return unpack_after(arguments, staged, arguments.call_mpi(), arguments.get<MPI_Status*>(Parameter::Status));
}

int make_request(const Arguments& arguments, PendingRequests::Entry entry) {
  if (const int result = arguments.call_mpi(); result != MPI_SUCCESS) return result;
  const MPI_Request request = *arguments.get<const MPI_Request*>(Parameter::Request);
  PendingCall& call = entry.mapped();
  call.is_active = !arguments.function().is_persistent();
  // Except for receives, MPI may return the same handle for every request that is already complete. Any wait
  // could take such a request's entry, so what the request has written is unpacked here.
  if (call.is_active && !call.staged->needs_status() && call.staged->writes()) {
    const mpi::detail::InternalMpiScope internal_calls;
    int is_complete = 0;
    MPI_Status status = {};
    const int result = PMPI_Request_get_status(request, &is_complete, &status);
    if (result == MPI_SUCCESS && is_complete != 0)
      return unpack_after(arguments, *call.staged, result, nullptr);
  }
  pending_requests().add(request, std::move(entry));
  return MPI_SUCCESS;
}

int begin_split_collective(const Arguments& arguments, SplitCollectives::Entry entry) {
  const int result = arguments.call_mpi();
  if (result == MPI_SUCCESS)
    split_collectives().add(arguments.get<MPI_File>(Parameter::File), std::move(entry));
  return result;
}

int end_split_collective(Arguments& arguments) {
  const SplitCollectives::Entry entry = split_collectives().take(arguments.get<MPI_File>(Parameter::File));
  if (!entry) return arguments.call_mpi();
  const StagedCall& staged = *entry.mapped().staged;
  arguments.set(arguments.has(Parameter::SendBuf) ? Parameter::SendBuf : Parameter::RecvBuf,
                staged.first_address());
  return unpack_after(arguments, staged, arguments.call_mpi(), nullptr);
}

/// Makes a call that has a device buffer.
[[gnu::noinline]] int stage_and_call(Arguments& arguments, const CallBuffers& buffers,
                                     const BufferLocations& locations) {
  const FunctionInfo& call = arguments.function();
  bool is_done = false;
  std::unique_ptr<StagedCall> staged;
  PendingRequests::Entry request;
  SplitCollectives::Entry split_collective;
  const int error = run_and_catch(call, [&] {
    is_done = try_pack_on_device(arguments, buffers, locations);
    if (!is_done) staged = StagedCall::prepare(arguments, buffers, locations);
    if (!staged) return;
    // A persistent collective is packed here too, because MPICH 4.0 reads a small buffer when a persistent
    // gather is made, and not when it is started.
    if (!call.is_persistent() || call.is_collective()) pack_and_unpack_arrivals(*staged);
    if (call.has(Parameter::Request)) {
      request = PendingRequests::make_entry(std::move(staged));
    } else if (call.operation() == Operation::FileBegin) {
      split_collective = SplitCollectives::make_entry(std::move(staged));
    }
  });
  if (error != MPI_SUCCESS) return raise_error(arguments, error);
  if (request) return make_request(arguments, std::move(request));
  if (split_collective) return begin_split_collective(arguments, std::move(split_collective));
  if (staged) return make_blocking_call(arguments, *staged);
  return is_done ? MPI_SUCCESS : arguments.call_mpi();
}

[[gnu::flatten]] int call_with_buffers(Arguments& arguments) {
  if (passes_through_wherever_it_is(arguments) || !may_have_device_memory()) return arguments.call_mpi();
  const CallBuffers buffers(arguments);
  BufferLocations locations = {};
  bool any_on_device = false;
  if (const int error =
          run_and_catch(arguments.function(), [&] { any_on_device = locate(buffers, locations); });
      error != MPI_SUCCESS) {
    return raise_error(arguments, error);
  }
  return any_on_device ? stage_and_call(arguments, buffers, locations) : arguments.call_mpi();
}

int dispatch(Arguments& arguments) {
  switch (arguments.function().operation()) {
    case Operation::Start:
      return pending_requests().empty() ? arguments.call_mpi() : start_requests(arguments);
    case Operation::Complete:
      return pending_requests().empty() ? arguments.call_mpi() : complete_requests(arguments);
    case Operation::Free:
      return free_request(arguments);
    case Operation::FileEnd:
      return end_split_collective(arguments);
    case Operation::Synchronize:  // Such a call is intercepted only so that it completes freed requests.
      return arguments.call_mpi();
    case Operation::Abort:
      detail::write_page(detail::Ending::Aborted);
      return arguments.call_mpi();
    default:
      return call_with_buffers(arguments);
  }
}

}  // namespace

extern "C" TWINMEM_EXPORT int twinmem_handle_mpi_call(const FunctionInfo& call, MpiFunction original,
                                                      Words& words) {
  if (mpi::detail::InternalMpiScope::is_active()) return invoke(original, words);
  Arguments arguments(call, original, words);
  detail::MessageStatistics* const statistics = statistics_of_calls();
  const int result =
      statistics == nullptr ? dispatch(arguments) : measure_call(*statistics, arguments, dispatch);
  complete_freed_requests();
  return result;
}
static_assert(std::is_same_v<decltype(twinmem_handle_mpi_call), CallHandler>);

}  // namespace twinmem::interpose
