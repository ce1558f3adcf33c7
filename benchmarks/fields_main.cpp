// Measures reductions, transposes and gathers of whole fields, on one rank or two.
#include <stdexcept>

#include "fields.hpp"
#include "on_ranks.hpp"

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
  return bench::run_on_ranks(argc, argv, bench::add_contests, [] { bench::current_fixture.reset(); });
}
