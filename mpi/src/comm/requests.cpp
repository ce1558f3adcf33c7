#include "comm/requests.hpp"

#include <algorithm>

namespace twinmem::mpi::detail {

void Requests::send(const Communicator& comm, std::span<const std::byte> from, int rank, int tag) {
  Request& request = requests_.emplace_back(Request{MPI_REQUEST_NULL, rank, tag, false});
  check(MPI_Isend(from.data(), static_cast<int>(from.size()), MPI_BYTE, rank, tag, comm.handle,
                  &request.handle),
        "MPI_Isend");
}

void Requests::receive(const Communicator& comm, std::span<std::byte> into, int rank, int tag) {
  Request& request = requests_.emplace_back(Request{MPI_REQUEST_NULL, rank, tag, true});
  check(MPI_Irecv(into.data(), static_cast<int>(into.size()), MPI_BYTE, rank, tag, comm.handle,
                  &request.handle),
        "MPI_Irecv");
}

// One at a time: MPICH raises an error in MPI_Testall or MPI_Waitall on MPI_COMM_WORLD, where it is fatal.

bool Requests::test(std::size_t first, std::size_t last) {
  for (Request& request : std::span(requests_).subspan(first, last - first)) {
    int done = 1;
    if (request.handle != MPI_REQUEST_NULL)
      check(MPI_Test(&request.handle, &done, MPI_STATUS_IGNORE), "MPI_Test");
    if (done == 0) return false;
  }
  return true;
}

void Requests::wait() {
  for (Request& request : requests_) check(MPI_Wait(&request.handle, MPI_STATUS_IGNORE), "MPI_Wait");
}

bool Requests::any_unfinished() const noexcept {
  return std::ranges::any_of(requests_,
                             [](const Request& request) { return request.handle != MPI_REQUEST_NULL; });
}

void Requests::take_unfinished(Requests& other) {
  for (const Request& request : other.requests_) {
    if (request.handle != MPI_REQUEST_NULL) requests_.push_back(request);
  }
  other.clear();
}

void Requests::cancel_receives() noexcept {
  for (Request& request : requests_) {
    if (request.receives && request.handle != MPI_REQUEST_NULL) MPI_Cancel(&request.handle);
  }
}

void Requests::free() noexcept {
  for (Request& request : requests_) {
    if (request.handle != MPI_REQUEST_NULL) MPI_Request_free(&request.handle);
  }
}

std::optional<Arrival> probe(const Communicator& comm, int rank, int tag) {
  int found = 0;
  MPI_Status status;
  check(MPI_Iprobe(rank, tag, comm.handle, &found, &status), "MPI_Iprobe");
  if (found == 0) return std::nullopt;
  int bytes = 0;
  MPI_Get_count(&status, MPI_BYTE, &bytes);
  return Arrival{status.MPI_SOURCE, status.MPI_TAG, static_cast<std::size_t>(bytes)};
}

void receive(const Communicator& comm, const Arrival& arrival, std::span<std::byte> into) {
  check(MPI_Recv(into.data(), static_cast<int>(into.size()), MPI_BYTE, arrival.rank, arrival.tag, comm.handle,
                 MPI_STATUS_IGNORE),
        "MPI_Recv");
}

}  // namespace twinmem::mpi::detail
