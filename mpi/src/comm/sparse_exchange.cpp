#include "comm/sparse_exchange.hpp"

#include <fmt/core.h>

#include <array>
#include <cstdint>
#include <numeric>

namespace twinmem::mpi::detail {

std::span<const std::byte> checked_message(std::span<const std::byte> bytes, int rank) {
  if (bytes.size() <= max_message_bytes) return bytes;
  throw Error(
      fmt::format("{} of ids would go to rank {}, and the limit is 2 GiB", format_bytes(bytes.size()), rank));
}

void allgather_bytes(Collective& collective, std::span<const std::byte> own,
                     const std::function<void*(std::size_t bytes)>& make_room) {
  std::array<std::uint64_t, 1> total = {own.size()};
  allreduce<std::uint64_t>(collective, total, MPI_UINT64_T, MPI_SUM);
  if (total[0] > max_message_bytes)
    throw Error(fmt::format("each rank would gather {}, and the limit is 2 GiB", format_bytes(total[0])));
  void* const all = make_room(total[0]);
  std::vector<int> sizes(static_cast<std::size_t>(collective.size()));
  std::vector<int> starts(sizes.size());
  const auto size = static_cast<int>(own.size());
  MPI_Comm comm = collective.comm().handle;
  collective.agree();
  check(MPI_Allgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, comm), "MPI_Allgather");
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
  check(MPI_Allgatherv(own.data(), size, MPI_BYTE, all, sizes.data(), starts.data(), MPI_BYTE, comm),
        "MPI_Allgatherv");
}

}  // namespace twinmem::mpi::detail
