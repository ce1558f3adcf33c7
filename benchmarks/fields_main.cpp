// Measures reductions, transposes and gathers of whole fields, on one rank or two.
#include <stdexcept>

#include "fields.hpp"

namespace bench {
namespace {

void add_contests(int rank, int ranks) {
  if (ranks > 2) throw std::runtime_error("the field benchmarks run on 1 or 2 ranks");
  twinmem::mpi::select_device(MPI_COMM_WORLD);
  add_redistribution_contests(rank, ranks);
  add_reduction_contests(rank, ranks);  // These end with a graph, which makes later releases slower.
}

}  // namespace
}  // namespace bench

// NOLINTNEXTLINE(bugprone-exception-escape): bench::run catches what add_contests throws
int main(int argc, char** argv) {
  int level = 0;
  int rank = 0;
  int ranks = 1;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int status = bench::run(argc, argv, [&] { bench::add_contests(rank, ranks); }, rank == 0);
  if (status != 0) MPI_Abort(MPI_COMM_WORLD, status);
  bench::current_fixture.reset();
  MPI_Finalize();
  return status;
}
