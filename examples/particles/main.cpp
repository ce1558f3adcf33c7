// Particles drift through a periodic square, of which each rank has a slab. Each step they migrate to their
// owners, and copies of those beside a slab's edge go to the rank beyond it, so that each particle's
// neighbours can be counted. The host follows all particles, and checks the counts by trying every pair.
#include <algorithm>
#include <array>
#include <cstdio>
#include <random>
#include <vector>

#include "common/flags.hpp"
#include "common/ranks.hpp"
#include "particles/cell_lists.hpp"

namespace particles {
namespace {

namespace mpi = twinmem::mpi;

/// Rows of cells, and the ranks below and above them.
struct Slab {
  int first_row, end_row;
  int below, above;
};

std::size_t drift(Particle* particles, std::size_t count, mpi::Migration& migration, twinmem::Stream stream) {
  example::parallel_for(count, stream, [=] TWINMEM_PORTABLE(std::size_t i) {
    particles[i].x += particles[i].vx;
    particles[i].y += particles[i].vy;
  });
  const mpi::Field positions = mpi::field(&particles->x)
                                   .components(2, mpi::ComponentAxis::First)
                                   .strides({sizeof(Particle) / sizeof(double)});
  count = migration.prepare({positions}, count, stream);
  migration.move({mpi::field(particles)}, stream);
  return count;
}

/// Puts the neighbouring ranks' nearest particles behind this rank's, and gives their count.
std::size_t add_ghosts(Particle* particles, std::size_t count, const Slab& slab, mpi::Migration& migration,
                       twinmem::Stream stream) {
  const twinmem::Temporary<int> destinations(count, stream);
  int* const ranks = destinations.data();
  example::parallel_for(count, stream, [=] TWINMEM_PORTABLE(std::size_t i) {
    particles[count + i] = particles[i];
    const int row = cell_at(particles[i].y);
    ranks[i] = row == slab.first_row ? slab.below : -1;
    if (row == slab.end_row - 1) ranks[i] = slab.above;
  });
  const std::size_t ghosts = migration.prepare(ranks, count, stream);
  migration.move({mpi::field(particles + count)}, stream);
  return ghosts;
}

/// How many of this rank's particles are misplaced or miscounted. `all` are as they began.
long long count_wrong(std::vector<Particle> all, int steps, std::span<const Particle> own, const int* counts,
                      const Slab& slab) {
  for (Particle& particle : all) {
    particle.x = wrapped(static_cast<int>(particle.x) + (steps * particle.vx), side);
    particle.y = wrapped(static_cast<int>(particle.y) + (steps * particle.vy), side);
  }
  long long wrong = 0;
  for (std::size_t i = 0; i < own.size(); ++i) {
    const Particle& due = all.at(own[i].id);
    const auto others =
        std::ranges::count_if(all, [&](const Particle& other) { return near(due, other); }) - 1;
    const bool home = cell_at(due.y) >= slab.first_row && cell_at(due.y) < slab.end_row;
    wrong += home && own[i].x == due.x && own[i].y == due.y && counts[i] == others ? 0 : 1;
  }
  return wrong;
}

int simulate(const example::World& world, std::size_t total, int steps) {
  if (2 * world.size > cells)
    throw twinmem::Error("each rank needs two rows of cells, so 16 ranks are the most");
  const Slab slab = {example::share_start(cells, world.size, world.rank),
                     example::share_start(cells, world.size, world.rank + 1),
                     (world.rank + world.size - 1) % world.size, (world.rank + 1) % world.size};
  mpi::Migration to_owners(MPI_COMM_WORLD);
  mpi::Migration to_neighbours(MPI_COMM_WORLD);
  const std::array box = {mpi::Bounds{{0, 1.0 * slab.first_row * reach}, {side, 1.0 * slab.end_row * reach}}};
  to_owners.set_boxes({.axes = 2, .bounds = {{0, 0}, {side, side}}, .periodic = {true, true}}, box);

  std::vector<Particle> all(total);
  std::mt19937 random(1);
  const auto below = [&](int limit) { return std::uniform_int_distribution(0, limit - 1)(random); };
  for (std::size_t id = 0; id < total; ++id)
    all[id] = {1.0 * below(side), 1.0 * below(side), below(601) - 300, below(601) - 300, id};

  // Rank 0 starts with all. There is room for a copy of each.
  std::vector<Particle, twinmem::StdAllocator<Particle>> own(
      2 * total, twinmem::StdAllocator<Particle>({.label = "particles"}));
  std::ranges::copy(all, own.begin());
  std::size_t count = world.rank == 0 ? total : 0;
  twinmem::Array<int> counts(total, {.label = "neighbours"});
  twinmem::Arena arena(total * sizeof(Node));
  const twinmem::OwnedStream stream;
  twinmem::to_device(own, stream);
  Particle* const particles = twinmem::device_ptr(own.data());
  for (int i = 0; i < steps; ++i) {
    count = drift(particles, count, to_owners, stream);
    const std::size_t ghosts =
        world.size == 1 ? 0 : add_ghosts(particles, count, slab, to_neighbours, stream);
    count_neighbours(particles, count, count + ghosts, arena, counts.device_data(), stream);
  }
  twinmem::to_host({twinmem::region(own), twinmem::region(counts)}, stream);
  if (arena.exhausted(stream)) throw twinmem::Error("the arena was too small");

  std::array sums = {static_cast<long long>(count),
                     count_wrong(all, steps, {own.data(), count}, counts.data(), slab)};
  MPI_Allreduce(MPI_IN_PLACE, sums.data(), 2, MPI_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (world.rank == 0) {
    std::printf("%lld of %zu particles are on %d rank(s); %lld differ from the host's.\n", sums[0], total,
                world.size, sums[1]);
    std::printf("Rank 0's arena has a high-water mark of %zu bytes.\n", arena.high_water());
  }
  return sums[0] == static_cast<long long>(total) && sums[1] == 0 ? 0 : 1;
}

int run(const example::World& world) {
  int count = 5000;
  int steps = 10;
  const auto status = example::parse_flags(
      world.arguments, "Particles that migrate, and cell lists built in a kernel",
      {{"--particles", "how many", &count, 1, 200000}, {"--steps", "time steps", &steps, 1, 1000000}},
      world.rank == 0);
  return status ? *status : simulate(world, static_cast<std::size_t>(count), steps);
}

}  // namespace
}  // namespace particles

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, particles::run); }
