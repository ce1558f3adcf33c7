#include <algorithm>
#include <cstdlib>
#include <functional>
#include <random>
#include <utility>

#include "mpi/random_field.hpp"

namespace twinmem::test {
namespace {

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

CutDomain cut_of(const Decomposition& mesh, const Point& here) {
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

mpi::Domain random_domain(std::mt19937& random) {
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
CutDomain random_cut(const mpi::Domain& domain, std::mt19937& random) {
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
  std::ranges::shuffle(cut.all, random);
  const auto ranks = static_cast<unsigned>(world_size());
  const auto owners = random() % 3 == 0 ? 1 + (random() % ranks) : ranks;
  for (const mpi::Patch& patch : cut.all) {
    if (std::cmp_equal(random() % owners, world_rank())) cut.mine.push_back(patch);
  }
  return cut;
}

mpi::HaloPlan make_plan(const Cartesian& comm, const Decomposition& mesh, Transport transport,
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

/// Three exchanges of random kinds, in flight together.
void exchange_at_random(mpi::Plan& plan, const CutDomain& cut, std::mt19937& random) {
  const std::array<OwnedStream, 2> streams;
  std::vector<std::vector<RandomField>> rounds(3);
  std::vector<mpi::Exchange> in_flight;
  std::vector<mpi::BoundExchange> bound;
  for (std::vector<RandomField>& fields : rounds) {
    using enum mpi::Operation;
    mpi::ExchangeOptions options = {
        .operation = std::array{Forward, Forward, ReverseSum, ReverseMin}.at(random() % 4)};
    if (random() % 2 == 0)
      options.depth = std::min(static_cast<int>(random() % 3), std::ranges::max(cut.domain.ghost));
    if (random() % 3 != 0) options.stream = streams.at(random() % 2);
    const bool some_on_host = random() % 4 == 0;
    std::vector<mpi::Field> list(1 + (random() % 3));
    for (mpi::Field& field : list) {
      field = fields.emplace_back(cut, options, some_on_host && random() % 2 == 0, random).field();
    }
    switch (random() % 3) {
      case 0:
        in_flight.push_back(plan.begin(list, options));
        break;
      case 1:
        plan.exchange(list, options);
        break;
      default:
        bound.push_back(plan.bind(list, options));
        // Forward again changes nothing, and has the last round use the other buffers.
        if (options.operation == Forward && random() % 2 == 0) bound.back().enqueue(options.stream);
        bound.back().start(options.stream);
    }
  }
  if (world_rank() % 2 == 1) {
    std::ranges::reverse(in_flight);
    std::ranges::reverse(bound);
  }
  for (mpi::Exchange& exchange : in_flight) exchange.end();
  for (mpi::BoundExchange& exchange : bound)
    exchange.finish(streams.at(static_cast<std::size_t>(world_rank() % 2)));
  for (const std::vector<RandomField>& fields : rounds) {
    for (const RandomField& field : fields) field.check();
  }
  for (mpi::BoundExchange& exchange : bound) exchange.check();
}

void for_each_case(const std::function<void(std::mt19937&, Transport)>& run) {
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

TEST(RandomGrids, MatchOneUndividedArrayOnEveryTransport) {
  for_each_case([](std::mt19937& random, Transport transport) {
    const Decomposition mesh(random);
    const Cartesian comm(mesh.sizes, mesh.periodic);
    mpi::HaloPlan plan = make_plan(comm, mesh, transport, random() % 3 == 0);
    plan.self_test();
    exchange_at_random(plan, cut_of(mesh, comm.coordinates()), random);
  });
}

TEST(RandomPatches, MatchOneUndividedArrayOnEveryTransport) {
  for_each_case([](std::mt19937& random, Transport transport) {
    const mpi::Domain domain = random_domain(random);
    CutDomain cut = random_cut(domain, random);
    mpi::PatchPlan plan(MPI_COMM_WORLD, domain, cut.mine, {.transport = transport});
    plan.self_test();
    if (random() % 2 == 0) {
      cut = random_cut(domain, random);
      plan.rebuild(cut.mine);
    }
    exchange_at_random(plan, cut, random);
  });
}

TEST(ThinRanks, ReachEachOtherBesideAHoleThatBarsOneWay) {
  if (world_size() != 8) GTEST_SKIP();
  // Three by three cells, one a rank, without the middle one.
  const auto rank_at = [](int x, int y) {
    const int cell = x + (3 * y);
    if (x < 0 || x > 2 || y < 0 || y > 2 || cell == 4) return MPI_PROC_NULL;
    return cell < 4 ? cell : cell - 1;
  };
  const int cell = world_rank() < 4 ? world_rank() : world_rank() + 1;
  const int x = cell % 3;
  const int y = cell / 3;
  mpi::HaloPlan plan(MPI_COMM_WORLD, {.cells = {1, 1}, .ghost = {2, 2}},
                     {{rank_at(x - 1, y), rank_at(x + 1, y)}, {rank_at(x, y - 1), rank_at(x, y + 1)}});
  std::array<std::array<int, 5>, 5> values = {};
  values[2][2] = 10 + cell;
  plan.exchange({mpi::field(values[0].data())});
  if (cell == 0) {
    EXPECT_EQ(values[3], (std::array{0, 0, 13, 0, 15}));
  } else if (cell == 5) {
    EXPECT_EQ(values[1], (std::array{10, 11, 12, 0, 0}));
  }
}

}  // namespace
}  // namespace twinmem::test
