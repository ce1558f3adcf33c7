// Runs each stage of the tutorial, times it, and compares its values with those of one undivided array.
#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

#include "common/flags.hpp"
#include "common/ranks.hpp"
#include "stages.hpp"
#ifdef __CUDACC__
#include "by_hand.hpp"
#endif

namespace tutorial {
namespace {

/// Returns the whole square after `steps` steps, with a row of ghosts at each end.
std::vector<double> solved_on_the_host(std::size_t size, int steps) {
  std::vector<double> u((size + 2) * size), next(u.size());
  for (std::size_t i = 0; i < u.size(); ++i) u[i] = static_cast<double>(i * i % 101);
  for (int step = 0; step < steps; ++step) {
    std::copy_n(&u[size * size], size, u.data());
    std::copy_n(&u[size], size, &u[(size + 1) * size]);
    for (std::size_t cell = 0; cell < size * size; ++cell) Diffusion{u.data(), next.data(), size}(cell);
    u.swap(next);
  }
  return u;
}

int run(const example::World& world) {
  int size = 128, pairs = 500;
  if (const auto status =
          example::parse_flags(world.arguments, "One stencil, from hand-written copies to a graph.",
                               {{"--size", "cells along each side", &size, 2 * world.size, 16384},
                                {"--pairs", "pairs of steps", &pairs, 1}},
                               world.rank == 0))
    return *status;

  const int first_row = example::share_start(size, world.size, world.rank);
  Problem p;
  p.width = size;
  p.rows = example::share_start(size, world.size, world.rank + 1) - first_row;
  p.steps = 2 * pairs;
  const std::array<int, 2> ranks = {1, world.size}, periodic = {1, 1};
  MPI_Cart_create(MPI_COMM_WORLD, 2, ranks.data(), periodic.data(), 0, &p.ring);
  MPI_Cart_shift(p.ring, 1, 1, &p.below, &p.above);
  const std::size_t offset = p.row() * static_cast<std::size_t>(first_row);
  const std::vector<double> start = solved_on_the_host(p.row(), 0),
                            end = solved_on_the_host(p.row(), p.steps);
  p.start.assign(start.data() + offset, start.data() + offset + p.owned() + (2 * p.row()));

  bool all_right = true;
  const auto tell = [&](const char* stage, const Outcome& outcome) {
    const double* const mine = &outcome.values[p.row()];
    int right = std::equal(mine, mine + p.owned(), &end[offset + p.row()]) ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_MIN, p.ring);
    all_right = all_right && right != 0;
    if (world.rank == 0)
      std::printf("%-12s %9.1f us a step, %s\n", stage, 1e6 * outcome.seconds / p.steps,
                  right != 0 ? "right" : "WRONG");
  };
  const bool on_a_gpu = twinmem::MemoryManager::instance().backend() == "cuda";
  if (world.rank == 0 && !on_a_gpu)
    std::puts("With no GPU, stage 1 is skipped, and these times do not predict those of a GPU.");
#ifdef __CUDACC__
  if (on_a_gpu) tell("1. by hand", by_hand(p));
#endif
  tell("2. syncs", on_arrays(p, with_syncs));
  tell("3. a plan", on_arrays(p, with_a_plan));
  tell("4. bound", on_arrays(p, bound<false>));
  tell("5. a graph", on_arrays(p, bound<true>));
  MPI_Comm_free(&p.ring);
  return all_right ? 0 : 1;
}

}  // namespace
}  // namespace tutorial

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, tutorial::run); }
