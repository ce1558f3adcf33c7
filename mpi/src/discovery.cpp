#include "discovery.hpp"

#include <fmt/core.h>

#include <climits>

namespace twinmem::mpi::detail {

// A synchronous send completes only once it has been matched. So when a barrier that each rank enters after
// its own sends completes, every letter has been received (Hoefler, Siebert and Lumsdaine's NBX).
ByRank<std::byte> deliver_bytes(const Communicator& comm,
                                const std::map<int, std::span<const std::byte>>& outgoing) {
  constexpr int tag = static_cast<int>(ControlTag::Discovery);
  std::string problem;
  for (const auto& [rank, bytes] : outgoing) {
    if (bytes.size() > INT_MAX)
      problem = fmt::format("{} of ids would go to rank {}", readable(bytes.size()), rank);
  }
  // This also keeps a fast rank's letters out of a slow one's previous round.
  comm.agree("making a plan", problem);

  std::vector<MPI_Request> sends;
  sends.reserve(outgoing.size());
  for (const auto& [rank, bytes] : outgoing) {
    check(MPI_Issend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, rank, tag, comm.get(),
                     &sends.emplace_back()),
          "MPI_Issend");
  }
  ByRank<std::byte> incoming;
  MPI_Request barrier = MPI_REQUEST_NULL;
  for (int finished = 0; finished == 0;) {
    int found = 0;
    MPI_Status status;
    check(MPI_Iprobe(MPI_ANY_SOURCE, tag, comm.get(), &found, &status), "MPI_Iprobe");
    if (found != 0) {
      int count = 0;
      MPI_Get_count(&status, MPI_BYTE, &count);
      std::vector<std::byte>& letter = incoming[status.MPI_SOURCE];
      letter.resize(static_cast<std::size_t>(count));
      check(MPI_Recv(letter.data(), count, MPI_BYTE, status.MPI_SOURCE, tag, comm.get(), MPI_STATUS_IGNORE),
            "MPI_Recv");
    } else if (barrier != MPI_REQUEST_NULL) {
      check(MPI_Test(&barrier, &finished, MPI_STATUS_IGNORE), "MPI_Test");
    } else {
      int sent = 0;
      check(MPI_Testall(static_cast<int>(sends.size()), sends.data(), &sent, MPI_STATUSES_IGNORE),
            "MPI_Testall");
      if (sent != 0) check(MPI_Ibarrier(comm.get(), &barrier), "MPI_Ibarrier");
    }
  }
  return incoming;
}

}  // namespace twinmem::mpi::detail
