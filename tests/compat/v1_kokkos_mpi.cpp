#include <twinmem/kokkos.hpp>
#include <twinmem/mpi.hpp>

#include "expect.h"

namespace {

namespace mpi = twinmem::mpi;

void fields() {
  mpi::HaloPlan plan(MPI_COMM_SELF, {{4, 1, 1}, {1, 0, 0}}, {mpi::Neighbours{0, 0}});
  const Kokkos::View<int*, twinmem::kokkos::PinnedSpace> scalars("scalars", 6);
  const Kokkos::View<int**, twinmem::kokkos::PinnedSpace> pairs("pairs", 2, 6);
  scalars(4) = 3;
  pairs(1, 1) = 5;
  plan.exchange({mpi::field(scalars), mpi::field(pairs).components(2, mpi::ComponentAxis::First)});
  EXPECT(scalars(0) == 3 && pairs(1, 5) == 5);
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  {
    const Kokkos::ScopeGuard guard;
    fields();
  }
  return MPI_Finalize();
} catch (const std::exception& error) {
  puts(error.what());
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
