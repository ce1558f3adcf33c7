#include <cstdio>
#include <exception>

#include <twinmem/mpi.hpp>

namespace {

bool ghosts_arrive(MPI_Comm ring) {
  twinmem::mpi::select_device(ring);
  twinmem::mpi::HaloPlan plan(ring, {.cells = {8, 1, 1}, .ghost = {1, 0, 0}});
  twinmem::Array<double> u(10);
  twinmem::fill(u.device_data() + 1, 8, 5.0);
  plan.exchange({twinmem::mpi::field(u.device_data())});
  u.to_host();
  return u[0] == 5 && u[9] == 5;
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  int ranks = 0;
  const int periodic = 1;
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &periodic, 0, &ring);
  const bool right = ghosts_arrive(ring);
  MPI_Finalize();
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
