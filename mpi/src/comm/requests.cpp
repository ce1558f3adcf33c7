#include "comm/requests.hpp"

#include <algorithm>
#include <new>

#include "comm/internal_mpi_scope.hpp"

namespace twinmem::mpi::detail {
namespace {

// Requests are tested one at a time, since MPICH raises an error of `MPI_Testall` on `MPI_COMM_WORLD`, where
// it is fatal.
bool is_complete(MPI_Request& request) {
  const InternalMpiScope internal_calls;
  int complete = 1;
  if (request != MPI_REQUEST_NULL) check(MPI_Test(&request, &complete, MPI_STATUS_IGNORE), "MPI_Test");
  return complete != 0;
}

}  // namespace

MPI_Request* Requests::add(int rank, int tag, bool cancellable) {
  return &requests_.emplace_back(Request{MPI_REQUEST_NULL, {rank, tag}, cancellable}).handle;
}

void Requests::send(const Communicator& comm, std::span<const std::byte> from, int rank, int tag) {
  const InternalMpiScope internal_calls;
  const auto count = static_cast<int>(from.size());
  check(MPI_Isend(from.data(), count, MPI_BYTE, rank, tag, comm.handle, add(rank, tag, false)), "MPI_Isend");
}

void Requests::send_synchronously(const Communicator& comm, std::span<const std::byte> from, int rank,
                                  int tag) {
  const InternalMpiScope internal_calls;
  const auto count = static_cast<int>(from.size());
  check(MPI_Issend(from.data(), count, MPI_BYTE, rank, tag, comm.handle, add(rank, tag, false)),
        "MPI_Issend");
}

void Requests::receive(const Communicator& comm, std::span<std::byte> into, int rank, int tag) {
  const InternalMpiScope internal_calls;
  const auto count = static_cast<int>(into.size());
  check(MPI_Irecv(into.data(), count, MPI_BYTE, rank, tag, comm.handle, add(rank, tag, true)), "MPI_Irecv");
}

bool Requests::test(std::size_t count) {
  while (complete_ < count && is_complete(requests_[complete_].handle)) ++complete_;
  return complete_ >= count;
}

void Requests::list_unfinished(std::vector<Envelope>& envelopes) {
  for (Request& request : requests_) {
    if (!is_complete(request.handle)) envelopes.push_back(request.envelope);
  }
}

bool Requests::are_over(bool may_call_mpi) noexcept {
  if (!mpi_running()) return true;
  const InternalMpiScope internal_calls;
  return std::ranges::all_of(requests_, [&](Request& request) {
    int complete = 0;
    if (may_call_mpi && request.handle != MPI_REQUEST_NULL)
      MPI_Test(&request.handle, &complete, MPI_STATUS_IGNORE);
    return request.handle == MPI_REQUEST_NULL;
  });
}

void Requests::cancel_receives() noexcept {
  for (Request& request : requests_) {
    if (request.cancellable && request.handle != MPI_REQUEST_NULL) MPI_Cancel(&request.handle);
    request.cancellable = false;
  }
}

void Requests::free() noexcept {
  cancel_receives();
  for (Request& request : requests_) {
    if (request.handle != MPI_REQUEST_NULL) MPI_Request_free(&request.handle);
  }
}

void Requests::clear() noexcept {
  requests_.clear();
  complete_ = 0;
}

std::optional<Arrival> probe(const Communicator& comm, int rank, int tag) {
  const InternalMpiScope internal_calls;
  int found = 0;
  MPI_Status status;
  check(MPI_Iprobe(rank, tag, comm.handle, &found, &status), "MPI_Iprobe");
  if (found == 0) return std::nullopt;
  int bytes = 0;
  MPI_Get_count(&status, MPI_BYTE, &bytes);
  return Arrival{status.MPI_SOURCE, status.MPI_TAG, static_cast<std::size_t>(bytes)};
}

void receive(const Communicator& comm, const Arrival& arrival, std::span<std::byte> into) {
  const InternalMpiScope internal_calls;
  check(MPI_Recv(into.data(), static_cast<int>(into.size()), MPI_BYTE, arrival.rank, arrival.tag, comm.handle,
                 MPI_STATUS_IGNORE),
        "MPI_Recv");
}

void discard(const Communicator& comm, const Arrival& arrival) noexcept {
  const InternalMpiScope internal_calls;
  // Without memory the message is truncated. MPI reports that as an error, but still completes the send.
  const std::unique_ptr<std::byte[]> buffer(new (std::nothrow) std::byte[arrival.bytes]);
  MPI_Recv(buffer.get(), buffer ? static_cast<int>(arrival.bytes) : 0, MPI_BYTE, arrival.rank, arrival.tag,
           comm.handle, MPI_STATUS_IGNORE);
}

}  // namespace twinmem::mpi::detail
