#include <twinmem/mpi/decompose.hpp>

#include <fmt/core.h>

#include "comm/calls.hpp"
#include "pattern/decomposition.hpp"
#include "pattern/domain.hpp"

namespace twinmem::mpi {

std::array<int, 3> arrange_ranks(int count, const Domain& domain, std::array<int, 3> ranks) {
  try {
    return detail::choose_ranks(count, detail::checked_domain(domain), ranks);
  } catch (const Error& error) {
    throw Error(fmt::format("twinmem: decomposing a domain: {}", error.what()));
  }
}

Patch decompose(MPI_Comm comm, const Domain& domain, std::array<int, 3> ranks) {
  detail::require_mpi("decompose");
  if (comm == MPI_COMM_NULL) throw Error("twinmem: decompose was given MPI_COMM_NULL");
  if (detail::is_inter_communicator(comm)) throw Error("twinmem: decompose was given an inter-communicator");
  int rank = 0;
  int size = 0;
  detail::check(MPI_Comm_rank(comm, &rank), "MPI_Comm_rank");
  detail::check(MPI_Comm_size(comm, &size), "MPI_Comm_size");
  const std::array<int, 3> arranged = arrange_ranks(size, domain, ranks);
  return detail::share_of(rank, detail::checked_domain(domain), arranged);
}

}  // namespace twinmem::mpi
