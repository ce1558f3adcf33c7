#include "comm/discovery.hpp"

#include <fmt/core.h>

#include <array>
#include <cstdint>
#include <exception>
#include <numeric>

#include "comm/requests.hpp"
#include "comm/tags.hpp"

namespace twinmem::mpi::detail {

// A synchronous send completes only once it has been matched. So when a barrier that each rank enters after
// its own sends completes, every announcement has been received (Hoefler, Siebert and Lumsdaine's NBX). Only
// sizes travel this way, since a rank can take those in even when it has no memory left.
std::map<int, std::size_t> announce(const Communicator& comm, const std::map<int, std::size_t>& outgoing) {
  constexpr int tag = tag_of(ControlTag::Announcement);
  struct Announcement {
    int rank;
    std::size_t bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };
  std::vector<Announcement> own;
  own.reserve(outgoing.size());
  for (const auto& [rank, size] : outgoing) own.push_back({rank, size});
  checkpoint(comm);  // it also keeps a fast rank's announcements out of a slow one's previous round

  for (auto& [rank, bytes, request] : own)
    check(MPI_Issend(&bytes, sizeof bytes, MPI_BYTE, rank, tag, comm.handle, &request), "MPI_Issend");
  std::map<int, std::size_t> sizes;
  std::exception_ptr failure;
  auto unmatched = own.begin();
  MPI_Request barrier = MPI_REQUEST_NULL;
  for (int finished = 0; finished == 0;) {
    if (const std::optional<Arrival> arrival = probe(comm, MPI_ANY_SOURCE, tag)) {
      std::size_t bytes = 0;
      receive(comm, *arrival, writable_bytes_of(bytes));
      try {
        sizes[arrival->rank] = bytes;
      } catch (const std::bad_alloc&) {
        failure = std::current_exception();
      }
    } else if (unmatched != own.end()) {
      int matched = 0;
      check(MPI_Test(&unmatched->request, &matched, MPI_STATUS_IGNORE), "MPI_Test");
      if (matched != 0) ++unmatched;
    } else if (barrier == MPI_REQUEST_NULL) {
      check(MPI_Ibarrier(comm.handle, &barrier), "MPI_Ibarrier");
    } else {
      check(MPI_Test(&barrier, &finished, MPI_STATUS_IGNORE), "MPI_Test");
    }
  }
  if (failure) std::rethrow_exception(failure);
  return sizes;
}

std::size_t size_of_letter(std::span<const std::byte> letter, int rank) {
  if (letter.size() <= max_letter_bytes) return letter.size();
  throw Error(
      fmt::format("{} of ids would go to rank {}, and the limit is 2 GiB", readable(letter.size()), rank));
}

void swap_letters(const Communicator& comm, const std::map<int, std::span<const std::byte>>& outgoing,
                  const std::map<int, std::span<std::byte>>& incoming) {
  Requests requests;
  requests.reserve(outgoing.size() + incoming.size());
  checkpoint(comm);
  for (const auto& [rank, letter] : incoming)
    requests.receive(comm, letter, rank, tag_of(ControlTag::Letter));
  for (const auto& [rank, letter] : outgoing) requests.send(comm, letter, rank, tag_of(ControlTag::Letter));
  requests.wait();
}

void gather_bytes(const Communicator& comm, std::span<const std::byte> own,
                  const std::function<void*(std::size_t bytes)>& make_room) {
  std::array<std::uint64_t, 1> total = {own.size()};
  reduce_over_ranks<std::uint64_t>(comm, total, MPI_UINT64_T, MPI_SUM);
  if (total[0] > max_letter_bytes)
    throw Error(fmt::format("each rank would gather {}, and the limit is 2 GiB", readable(total[0])));
  void* const all = make_room(total[0]);
  std::vector<int> sizes(static_cast<std::size_t>(comm.size));
  std::vector<int> starts(sizes.size());
  const auto size = static_cast<int>(own.size());
  checkpoint(comm);
  check(MPI_Allgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, comm.handle), "MPI_Allgather");
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
  check(MPI_Allgatherv(own.data(), size, MPI_BYTE, all, sizes.data(), starts.data(), MPI_BYTE, comm.handle),
        "MPI_Allgatherv");
}

}  // namespace twinmem::mpi::detail
