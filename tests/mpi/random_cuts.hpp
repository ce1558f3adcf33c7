// Draws domains, and cuts them at random for a `HaloPlan` or a `PatchPlan`.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <random>
#include <utility>

#include "mpi/random_field.hpp"

namespace twinmem::test {

using Point = std::array<int, 3>;

/// Every rank draws the same one.
struct Decomposition {
  explicit Decomposition(std::mt19937& random) {
    const auto below = [&](int limit) { return static_cast<int>(random() % static_cast<unsigned>(limit)); };
    axes = static_cast<std::size_t>(below(5) < 3 ? 3 : 1 + below(2));
    sizes.assign(axes, 1);
    for (int left = world_size(), factor = 2, turn = below(3); left > 1;) {
      if (left % factor != 0) {
        ++factor;
        continue;
      }
      sizes[static_cast<std::size_t>(below(4) == 0 ? below(3) : turn++) % axes] *= factor;
      left /= factor;
    }
    corners = below(3) != 0;
    for (std::size_t axis = 0; axis < axes; ++axis) {
      periodic.push_back(below(3) != 0 ? 1 : 0);
      ghost[axis] = below(6) == 0 ? 0 : 1 + below(3);
      starts[axis] = {0};
      const bool thin = ghost[axis] != 0 && below(3) == 0;  // and some ranks are empty
      for (int i = 0; i < sizes[axis]; ++i)
        starts[axis].push_back(starts[axis].back() + (thin ? below(3) : ghost[axis] + 1 + below(4)));
      if (total(axis) == 0) starts[axis].back() = 1;
    }
  }

  int total(std::size_t axis) const { return starts[axis].back(); }
  bool wraps(std::size_t axis) const { return axis < axes && periodic[axis] != 0; }

  std::size_t axes;
  std::vector<int> sizes;
  std::vector<int> periodic;
  std::array<std::vector<int>, 3> starts = {{{0, 1}, {0, 1}, {0, 1}}};
  Point ghost = {};
  bool corners;
};

inline CutDomain cut_of(const Decomposition& mesh, const Point& here) {
  CutDomain cut = {{static_cast<int>(mesh.axes), {}, mesh.ghost, {}, mesh.corners}, {{}}, {{}}, true};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const auto at = static_cast<std::size_t>(here[axis]);
    cut.domain.cells[axis] = cut.all[0].cells[axis] = mesh.total(axis);
    cut.domain.periodic[axis] = mesh.wraps(axis);
    cut.mine[0].first[axis] = mesh.starts[axis][at];
    cut.mine[0].cells[axis] = mesh.starts[axis][at + 1] - mesh.starts[axis][at];
  }
  return cut;
}

inline mpi::Domain random_domain(std::mt19937& random) {
  mpi::Domain domain = {.axes = static_cast<int>(1 + (random() % 3)), .corners = random() % 3 != 0};
  for (std::size_t axis = 0; std::cmp_less(axis, domain.axes); ++axis) {
    const unsigned most =
        random() % 5 == 0 ? 2 : std::array{200U, 30U, 9U}.at(static_cast<std::size_t>(domain.axes - 1));
    domain.cells[axis] = static_cast<int>(1 + (random() % most));
    domain.ghost[axis] = static_cast<int>(random() % 6 == 0 ? 0 : 1 + (random() % 3));
    domain.periodic[axis] = random() % 2 == 0;
  }
  return domain;
}

/// Halves patches at random, leaves some out, and deals the rest to some of the ranks.
inline CutDomain random_cut(const mpi::Domain& domain, std::mt19937& random) {
  CutDomain cut = {domain, {{{}, domain.cells}}, {}};
  for (auto cuts = random() % (random() % 3 == 0 ? 60 : 12); cuts > 0; --cuts) {
    mpi::Patch& lower = cut.all[random() % cut.all.size()];
    const std::size_t axis = random() % static_cast<unsigned>(domain.axes);
    mpi::Patch upper = lower;
    const auto cells = static_cast<int>(random() % static_cast<unsigned>(lower.cells[axis] + 1));
    if ((cells == 0 || cells == lower.cells[axis]) && random() % 8 != 0) continue;  // few are empty
    upper.first[axis] += lower.cells[axis] = cells;
    upper.cells[axis] -= cells;
    cut.all.push_back(upper);
  }
  if (random() % 2 == 0) std::erase_if(cut.all, [&](const mpi::Patch&) { return random() % 4 == 0; });
  if (random() % 3 == 0 && !cut.all.empty()) {  // several empty patches in one place
    mpi::Patch empty = cut.all[random() % cut.all.size()];
    for (auto times = 1 + (random() % 3); times > 0; --times)
      empty.cells[random() % static_cast<unsigned>(domain.axes)] = 0;
    cut.all.insert(cut.all.end(), 2 + (random() % 6), empty);
  }
  std::ranges::shuffle(cut.all, random);
  const auto ranks = static_cast<unsigned>(world_size());
  const auto owners = random() % 3 == 0 ? 1 + (random() % ranks) : ranks;
  for (const mpi::Patch& patch : cut.all) {
    if (std::cmp_equal(random() % owners, world_rank())) cut.mine.push_back(patch);
  }
  return cut;
}

inline mpi::HaloPlan make_plan(const Cartesian& comm, const Decomposition& mesh, Transport transport,
                               bool own_neighbours) {
  mpi::Grid grid = {{7, 7, 7}, {1, 1, 1}, mesh.corners};  // further axes are ignored
  std::vector<mpi::Neighbours> neighbours(mesh.axes);
  for (std::size_t axis = 0; axis < mesh.axes; ++axis) {
    const auto at = static_cast<std::size_t>(comm.coordinates()[axis]);
    grid.cells[axis] = mesh.starts[axis][at + 1] - mesh.starts[axis][at];
    grid.ghost[axis] = mesh.ghost[axis];
    MPI_Cart_shift(comm, static_cast<int>(axis), 1, &neighbours[axis].lower, &neighbours[axis].upper);
  }
  if (own_neighbours) return {MPI_COMM_WORLD, grid, neighbours, {.transport = transport}};
  return {comm, grid, {.transport = transport}};
}

inline void for_each_case(const std::function<void(std::mt19937&, Transport)>& run) {
  const char* const asked = std::getenv("TEST_PROGRAMS");
  const unsigned long cases = asked == nullptr ? 25 : std::stoul(asked);
  unsigned seed = 0;
  for (const Transport transport : transports()) {
    for (unsigned i = 0; i < cases; ++i, ++seed) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", transport " << static_cast<int>(transport));
      std::mt19937 random(seed);
      run(random, transport);
    }
  }
}

}  // namespace twinmem::test
