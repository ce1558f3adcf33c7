// Solves Poisson's equation in a periodic cube with FFTs, and transposes between pencils along x, y and z.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include "common/block.hpp"
#include "common/flags.hpp"
#include "common/ranks.hpp"
#include "spectral/solver.hpp"

namespace spectral {
namespace {

using example::Point;

constexpr double allowed_error = 1e-11;

struct Exact {
  double solution = 0;
  double source = 0;
};

/// The solution is a sum of plane waves with no symmetry, so that a misplaced cell shows. Each wave has at
/// most as many periods as the grid resolves, so the solver's only error is from rounding.
Exact exact(const Point& cell, const Point& cells) {
  constexpr std::array<Point, 3> waves = {{{1, 2, -3}, {-4, 1, 0}, {0, 5, 2}}};
  Exact sum;
  for (const Point& periods : waves) {
    double phase = 0.3 + periods[1];
    double squared_wavenumber = 0;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const int most = (cells[axis] - 1) / 2;
      const double k = 2 * std::numbers::pi * std::clamp(periods[axis], -most, most);
      phase += k * cell[axis] / cells[axis];
      squared_wavenumber += k * k;
    }
    sum.solution += std::cos(phase);
    sum.source += squared_wavenumber * std::cos(phase);
  }
  return sum;
}

int run(const example::World& world) {
  Point cells = {64, 50, 45};
  const bool vocal = world.rank == 0;
  if (const auto status = example::parse_flags(world.arguments, "Poisson's equation by FFTs across pencils",
                                               {{"--nx", "Cells along x", &cells[0], 3, 1024},
                                                {"--ny", "Cells along y", &cells[1], 3, 1024},
                                                {"--nz", "Cells along z", &cells[2], 3, 1024}},
                                               vocal)) {
    return *status;
  }

  const mpi::Domain domain = {.cells = cells, .periodic = {true, true, true}};
  const Point ranks = mpi::arrange_ranks(world.size, domain, {1, 0, 0});
  const twinmem::OwnedStream stream;
  Solver solver(domain, ranks[1], ranks[2], stream);
  const example::Block block = {domain, solver.data().patch};
  std::vector<Complex> values(block.points());
  block.for_each_cell([&](std::size_t i, const Point& cell) { values[i] = exact(cell, cells).source; });

  twinmem::copy(solver.data().values.data(), values.data(), values.size());
  const double start = MPI_Wtime();
  solver.solve();
  stream.wait();
  const double seconds = MPI_Wtime() - start;
  twinmem::copy(values.data(), solver.data().values.data(), values.size());

  // A reduction needs a plan, even where there is no halo.
  mpi::PatchPlan plan(MPI_COMM_WORLD, domain, {&block.patch, 1});
  const double error = example::largest_error(plan, block, [&](std::size_t i, const Point& cell) {
    return std::abs(values[i] - exact(cell, cells).solution);
  });
  const bool passed = error <= allowed_error;
  if (vocal) {
    std::printf(
        "spectral: %d x %d x %d cells on %d x %d ranks, backend %s, in %.1f ms\n"
        "Largest error against the analytic solution %.3g, allowed %.3g: %s\n",
        cells[0], cells[1], cells[2], ranks[1], ranks[2],
        std::string(twinmem::MemoryManager::instance().backend()).c_str(), 1e3 * seconds, error,
        allowed_error, passed ? "PASSED" : "FAILED");
  }
  return passed ? 0 : 1;
}

}  // namespace
}  // namespace spectral

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, spectral::run); }
