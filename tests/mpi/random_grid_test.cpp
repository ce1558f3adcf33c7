#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <tuple>
#include <utility>

#include "mpi/random_cuts.hpp"

namespace twinmem::test {
namespace {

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
    if (random() % 3 == 0) options.axes = {random() % 2 == 0, random() % 2 == 0, random() % 2 == 0};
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

/// A staggered field with all of a rank's patches in one array.
class StaggeredValues {
 public:
  StaggeredValues(const CutDomain& cut, unsigned centring) : cut_(cut), centring_(centring) {
    const mpi::Domain& domain = cut.domain;
    for (const mpi::Patch& patch : cut.mine) {
      starts_.push_back(ids.size());
      Point extents = {};
      for (std::size_t axis = 0; axis < 3; ++axis)
        extents[axis] = patch.cells[axis] + extra(axis) + (2 * domain.ghost[axis]);
      for (int i = 0; i < extents[0] * extents[1] * extents[2]; ++i)
        ids.push_back(
            id_of(patch, {i % extents[0], i / extents[0] % extents[1], i / extents[0] / extents[1]}));
    }
  }

  template <class T>
  mpi::Field field(T* data) const {
    std::vector<T*> arrays;
    for (const std::size_t start : starts_) arrays.push_back(data + start);
    return (cut_.for_halo_plan ? mpi::field(data) : mpi::patch_field(arrays))
        .centred(static_cast<mpi::Centring>(centring_));
  }

  /// Collective. How many of this rank's values have another owner with other bits.
  template <class Bits, class T>
  std::size_t differing(const std::vector<T>& values) const {
    const auto [x, y, z] = cut_.domain.cells;
    std::vector<std::uint64_t> any(static_cast<std::size_t>((x + 1) * (y + 1) * (z + 1)));
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (ids[i]) any[*ids[i]] |= std::bit_cast<Bits>(values[i]);
    }
    MPI_Allreduce(MPI_IN_PLACE, any.data(), static_cast<int>(any.size()), MPI_UINT64_T, MPI_BOR,
                  MPI_COMM_WORLD);
    std::size_t count = 0;
    for (std::size_t i = 0; i < ids.size(); ++i)
      count += ids[i] && any[*ids[i]] != std::bit_cast<Bits>(values[i]) ? 1U : 0U;
    return count;
  }

  std::vector<std::optional<std::size_t>> ids;  ///< of each value in the domain; none for a ghost

 private:
  int extra(std::size_t axis) const {
    return std::cmp_less(axis, cut_.domain.axes) && (centring_ >> axis) % 2 == 1 ? 1 : 0;
  }

  std::optional<std::size_t> id_of(const mpi::Patch& patch, const Point& in_array) const {
    int id = 0;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const int cells = cut_.domain.cells[axis];
      const int at = in_array[axis] - cut_.domain.ghost[axis];
      if (at < 0 || at >= patch.cells[axis] + extra(axis)) return std::nullopt;
      id = (id * (cells + 1)) + ((patch.first[axis] + at) % (cut_.domain.periodic[axis] ? cells : cells + 1));
    }
    return static_cast<std::size_t>(id);
  }

  const CutDomain& cut_;
  unsigned centring_;
  std::vector<std::size_t> starts_;
};

/// Reduces numbers that round, and zeros, infinities and NaNs of both signs. Whole numbers beside them show
/// that every term counts once.
void expect_same_bits_on_all_owners(mpi::Plan& plan, const CutDomain& cut, std::mt19937& random) {
  auto centring = static_cast<unsigned>(random() % 2 == 0 ? 7 : 1 + (random() % 7));
  for (std::size_t axis = 0; axis < 3 && cut.for_halo_plan; ++axis) {
    if (!cut.domain.corners || cut.domain.ghost[axis] == 0) centring &= ~(1U << axis);
  }
  const StaggeredValues layout(cut, centring);
  std::mt19937 own(random() + static_cast<unsigned>(world_rank()));
  std::vector<std::int32_t> integers(layout.ids.size() + 1);
  std::vector<double> rounding(integers.size());
  std::vector<float> special(integers.size());
  for (std::size_t i = 0; i < integers.size(); ++i) {
    using Limits = std::numeric_limits<float>;
    const float sign = own() % 2 == 0 ? 1 : -1;
    integers[i] = static_cast<std::int32_t>(own() % 1000);
    rounding[i] =
        sign * std::ldexp(1.0 / static_cast<double>(1 + (own() % 999)), static_cast<int>(own() % 9));
    special[i] = std::copysign(own() % 4 != 0   ? 0
                               : own() % 2 == 0 ? Limits::infinity()
                                                : Limits::quiet_NaN(),
                               sign);
  }
  const std::vector<double> whole(integers.begin(), integers.end());

  const AllocKind kind = random() % 3 == 0 && world_rank() % 2 == 0 ? AllocKind::HostOnly : AllocKind::Device;
  const auto placed = [&]<class T>(const std::vector<T>& values) {
    Array<T> array(values.size(), {.kind = kind});
    copy(array.data(), values.data(), values.size());
    return array;
  };
  for (const auto operation :
       {mpi::Operation::ReverseSum, mpi::Operation::ReverseMin, mpi::Operation::ReverseMax}) {
    auto arrays = std::tuple(placed(integers), placed(whole), placed(rounding), placed(special));
    const auto fields =
        std::apply([&](auto&... array) { return std::vector{layout.field(array.data())...}; }, arrays);
    mpi::ExchangeOptions options = {.operation = operation};
    if (random() % 4 == 0) options.depth = 0;
    if (random() % 4 == 0) options.axes = {random() % 2 == 0, random() % 2 == 0, random() % 2 == 0};
    if (random() % 2 == 0) {
      plan.exchange(fields, options);
    } else {
      mpi::BoundExchange bound = plan.bind(fields, options);
      for (auto rounds = 1 + (random() % 2); rounds > 0; --rounds) bound.enqueue({});
    }
    EXPECT_TRUE(std::ranges::equal(values_of(std::get<0>(arrays)), values_of(std::get<1>(arrays))));
    EXPECT_EQ(layout.differing<std::uint64_t>(values_of(std::get<2>(arrays))), 0U);
    EXPECT_EQ(layout.differing<std::uint32_t>(values_of(std::get<3>(arrays))), 0U);
  }
}

TEST(RandomGrids, GiveEveryOwnerOfAStaggeredValueTheSameBits) {
  for_each_case([](std::mt19937& random, Transport transport) {
    const Decomposition mesh(random);
    const Cartesian comm(mesh.sizes, mesh.periodic);
    mpi::HaloPlan plan = make_plan(comm, mesh, transport, random() % 3 == 0);
    expect_same_bits_on_all_owners(plan, cut_of(mesh, comm.coordinates()), random);
  });
}

TEST(RandomPatches, GiveEveryOwnerOfAStaggeredValueTheSameBits) {
  for_each_case([](std::mt19937& random, Transport transport) {
    const CutDomain cut = random_cut(random_domain(random), random);
    mpi::PatchPlan plan(MPI_COMM_WORLD, cut.domain, cut.mine, {.transport = transport});
    expect_same_bits_on_all_owners(plan, cut, random);
  });
}

TEST(RandomPatches, ThatAreManyAroundOneMatchOneUndividedArray) {
  // Two large patches have a column of small ones between them, and many empty ones lie at a corner of it.
  constexpr int rows = 150;
  CutDomain cut = {{2, {7, rows, 1}, {2, 2, 0}}, {{{0, 0, 0}, {3, rows, 1}}, {{4, 0, 0}, {3, rows, 1}}}, {}};
  for (int y = 0; y < rows; ++y)
    cut.all.insert(cut.all.end(), {{{3, y, 0}, {1, 1, 1}}, {{3, 1, 0}, {0, 0, 1}}});
  for (std::size_t i = 0; i < cut.all.size(); ++i) {
    if (std::cmp_equal(i / 2 % static_cast<std::size_t>(world_size()), world_rank()))
      cut.mine.push_back(cut.all[i]);
  }
  mpi::PatchPlan plan(MPI_COMM_WORLD, cut.domain, cut.mine);
  for (unsigned seed = 0; seed < 3; ++seed) {
    std::mt19937 random(seed);
    exchange_at_random(plan, cut, random);
    expect_same_bits_on_all_owners(plan, cut, random);
  }
}

TEST(ThinRanks, RefuseToSumAFaceWhoseOwnersReachDifferentRanks) {
  if (world_size() != 8) GTEST_SKIP();
  // Five ranks wind around a vertex. The first and the last share an edge, but no path of two steps.
  const std::vector<Point> places = {{0, 0, 0}, {1, 0, 0}, {1, 1, 0}, {1, 1, 1}, {0, 1, 1}};
  std::vector<mpi::Neighbours> neighbours(3);
  for (std::size_t axis = 0; axis < 3 && world_rank() < 5; ++axis) {
    Point there = places[static_cast<std::size_t>(world_rank())];
    there[axis] = 1 - there[axis];
    const auto found = std::ranges::find(places, there);
    if (found != places.end())
      (there[axis] == 1 ? neighbours[axis].upper : neighbours[axis].lower) =
          static_cast<int>(found - places.begin());
  }
  mpi::HaloPlan plan(MPI_COMM_WORLD, {.cells = {2, 2, 2}, .ghost = {1, 1, 1}}, neighbours);
  std::array<double, 125> values = {};
  const mpi::Field field = mpi::field(values.data()).centred(mpi::Centring::Vertex);
  plan.exchange({field});
  EXPECT_TRUE(throws<Error>([&] { plan.exchange({field}, {.operation = mpi::Operation::ReverseSum}); },
                            {"a missing rank"}));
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
