// Sums 1 + 1/2 + 1/3 + ... over a 3D grid, and checks that the number of ranks does not change the sum.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <numbers>
#include <vector>

#include <twinmem/mpi.hpp>

namespace mpi = twinmem::mpi;

constexpr int nx = 50, ny = 32, nz = 24;
constexpr mpi::Domain domain = {.cells = {nx, ny, nz}, .ghost = {1, 1, 1}};

struct Sums {
  double reproducible = 0;  // twinmem computes this sum.
  double ordinary = 0;      // A loop and MPI_Allreduce compute this sum, for comparison.
};

Sums sum_on(MPI_Comm comm) {
  // 1. Cut the grid into one patch for each rank.
  const mpi::Patch patch = mpi::decompose(comm, domain);
  mpi::PatchPlan plan(comm, domain, std::vector{patch});

  // 2. Compute each value from its global index. The array has one ghost layer, and x is its fastest axis.
  const auto [x0, y0, z0] = patch.first;
  const auto [cx, cy, cz] = patch.cells;
  const int points = (cx + 2) * (cy + 2) * (cz + 2);
  twinmem::Array<double> u(static_cast<std::size_t>(points));
  std::ranges::fill(u, std::nan(""));  // The ghosts keep this NaN, and the sum never reads them.
  Sums sums;
  for (int z = 0; z < cz; ++z) {
    for (int y = 0; y < cy; ++y) {
      for (int x = 0; x < cx; ++x) {
        const int local = (x + 1) + ((cx + 2) * ((y + 1) + ((cy + 2) * (z + 1))));
        const int global = (x0 + x) + (nx * ((y0 + y) + (ny * (z0 + z))));
        u[static_cast<std::size_t>(local)] = 1.0 / (global + 1);
        sums.ordinary += 1.0 / (global + 1);
      }
    }
  }
  MPI_Allreduce(MPI_IN_PLACE, &sums.ordinary, 1, MPI_DOUBLE, MPI_SUM, comm);
  u.to_device();

  // 3. Sum the field on the GPU, over all ranks.
  sums.reproducible = plan.reduce({mpi::Reduction::sum(mpi::field(u.device_data()))})[0];
  return sums;
}

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  int rank = 0, size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  mpi::select_device(MPI_COMM_WORLD);

  const Sums sums = sum_on(MPI_COMM_WORLD);
  const auto [px, py, pz] = mpi::arrange_ranks(size, domain);
  if (rank == 0) {
    std::printf("%d x %d x %d ranks: twinmem %a, MPI_Allreduce %a\n", px, py, pz, sums.reproducible,
                sums.ordinary);
  }

  // The sum must equal a single rank's sum exactly, and must be close to the series' known value.
  const double n = nx * ny * nz;
  const double known = std::log(n) + std::numbers::egamma + (1 / (2 * n)) - (1 / (12 * n * n));
  const bool right =
      sums.reproducible == sum_on(MPI_COMM_SELF).reproducible && std::abs(sums.reproducible - known) < 1e-14;
  if (!right) std::printf("rank %d: the sum is wrong\n", rank);
  MPI_Finalize();
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
