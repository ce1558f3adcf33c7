#include <bit>
#include <cmath>
#include <complex>
#include <limits>

#include "mpi/relay.hpp"

namespace twinmem::test {
namespace {

using mpi::Reduce;

template <class T>
std::vector<T> reduced(const std::vector<T>& own, Reduce reduce, Transport transport,
                       AllocKind kind = AllocKind::Device) {
  Array<T> values(own.size(), {.kind = kind});
  copy(values.data(), own.data(), own.size());
  mpi::BoundExchange all =
      mpi::bind_allreduce(MPI_COMM_WORLD, values.data(), values.size(), reduce, {.transport = transport});
  const OwnedStream stream;
  all.enqueue(stream);
  return values_of(values);
}

template <class T>
void expect_each_reduction(AllocKind kind) {
  const auto rank = static_cast<T>(world_rank());
  const auto ranks = static_cast<T>(world_size());
  const std::vector<T> own = {rank, 100 - rank, 1};
  EXPECT_EQ(reduced(own, Reduce::Sum, Transport::Auto, kind),
            (std::vector<T>{ranks * (ranks - 1) / 2, (100 * ranks) - (ranks * (ranks - 1) / 2), ranks}));
  EXPECT_EQ(reduced(own, Reduce::Min, Transport::Auto, kind), (std::vector<T>{0, 101 - ranks, 1}));
  EXPECT_EQ(reduced(own, Reduce::Max, Transport::Auto, kind), (std::vector<T>{ranks - 1, 100, 1}));
}

TEST(Allreduce, TakesEachKindOfNumberOnEitherSide) {
  expect_each_reduction<double>(AllocKind::Device);
  expect_each_reduction<int>(world_rank() % 2 == 0 ? AllocKind::HostOnly : AllocKind::Device);
  if (world_size() > 8) return;
  expect_each_reduction<float>(AllocKind::HostOnly);
  expect_each_reduction<unsigned>(AllocKind::Device);
  expect_each_reduction<std::int64_t>(AllocKind::Device);
  expect_each_reduction<std::uint64_t>(AllocKind::HostOnly);
}

TEST(Allreduce, SumsComplexNumbers) {
  const auto rank = static_cast<float>(world_rank());
  const auto ranks = static_cast<float>(world_size());
  const auto expect_sums = [&]<class T>(T /*zero*/, AllocKind kind) {
    EXPECT_EQ(reduced<T>({{rank, -1}, {2, rank}}, Reduce::Sum, Transport::Auto, kind),
              (std::vector<T>{{ranks * (ranks - 1) / 2, -ranks}, {2 * ranks, ranks * (ranks - 1) / 2}}));
  };
  expect_sums(std::complex<double>(), AllocKind::Device);
  expect_sums(std::complex<float>(), AllocKind::HostOnly);
}

TEST(Allreduce, ComplexNumbersHaveNoMinOrMax) {
  std::complex<double> value = {1, 2};
  const auto bind = [](auto* first, Reduce reduce) {
    static_cast<void>(mpi::bind_allreduce(MPI_COMM_WORLD, first, 1, reduce));
  };
  EXPECT_TRUE(throws<Error>([&] { bind(&value, Reduce::Min); }, {"complex", "Min"}));
  EXPECT_TRUE(throws<Error>([&] { bind(&value, Reduce::Max); }, {"complex", "Max"}));

  const Cartesian line = ring();
  mpi::HaloPlan plan(line, {.cells = {1}, .ghost = {1}});
  std::array<std::complex<float>, 3> row = {};
  plan.exchange({mpi::field(row.data())}, {.operation = mpi::Operation::ReverseSum});
  EXPECT_TRUE(throws<Error>(
      [&] { plan.exchange({mpi::field(row.data())}, {.operation = mpi::Operation::ReverseMax}); },
      {"complex", "ReverseMax"}));

  if (world_size() == 1) return;
  double real = 0;
  EXPECT_TRUE(throws<Error>([&] { odd_one_out() ? bind(&value, Reduce::Sum) : bind(&real, Reduce::Sum); },
                            {"complex double"}));
}

TEST(Allreduce, GivesEveryRankTheSameBitsOnEveryTransport) {
  std::vector<double> own(world_size() > 8 ? 50 : 30000);
  for (int i = 0; double& value : own)
    value = std::ldexp(1.0 / (3 + world_rank() + i), (world_rank() + i) * 7 % 41), ++i;
  std::vector<double> first = reduced(own, Reduce::Sum, Transport::Auto, AllocKind::HostOnly);
  MPI_Bcast(first.data(), static_cast<int>(first.size()), MPI_DOUBLE, 0, MPI_COMM_WORLD);
  on_each_transport([&](Transport transport) { EXPECT_TRUE(reduced(own, Reduce::Sum, transport) == first); });
  MPI_Allreduce(MPI_IN_PLACE, own.data(), static_cast<int>(own.size()), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  EXPECT_TRUE(std::ranges::equal(first, own, [](double a, double b) { return std::abs(a - b) < 1e-14 * b; }));
}

TEST(Allreduce, HidesNoNan) {
  const std::vector own = {world_rank() == world_size() / 2 ? std::numeric_limits<float>::quiet_NaN() : 1.0F};
  for (const Reduce reduce : {Reduce::Sum, Reduce::Min, Reduce::Max})
    EXPECT_TRUE(std::isnan(reduced(own, reduce, Transport::Auto)[0]));
}

TEST(Allreduce, RunsAgainAndAgain) {
  on_each_transport([](Transport transport) {
    Array<std::uint32_t> value = on_the_device<std::uint32_t>({static_cast<std::uint32_t>(world_rank())});
    mpi::BoundExchange sum =
        mpi::bind_allreduce(MPI_COMM_WORLD, value.data(), 1, Reduce::Sum, {.transport = transport});
    const OwnedStream stream;
    const auto run = [&] {
      sum.start(stream);
      sum.finish(stream);
    };
    std::optional<Graph> graph;
    try {
      graph.emplace(stream, run);
    } catch (const Error& error) {
      EXPECT_TRUE(mentions(error.what(), {"MPI_THREAD_MULTIPLE"}));
    }
    const auto ranks = static_cast<std::uint32_t>(world_size());
    std::uint32_t expected = ranks * (ranks - 1) / 2;
    run();
    for (int i = 0; i < 5; ++i, expected *= ranks) graph ? graph->launch(stream) : run();
    EXPECT_EQ(values_of(value)[0], expected);
    sum.check();
  });
}

TEST(Allreduce, OfNothingOrOfOneRankChangesNothing) {
  EXPECT_TRUE(reduced<int>({}, Reduce::Sum, Transport::Auto).empty());
  int value = 5;
  for (MPI_Comm comm : {MPI_COMM_SELF, MPI_COMM_NULL})
    mpi::bind_allreduce(comm, &value, 1, Reduce::Sum).enqueue({});
  EXPECT_EQ(value, 5);
}

TEST(Allreduce, RanksThatDifferAllGetTheDifference) {
  Array<double> values(2, {.kind = AllocKind::Device});
  const bool odd = world_rank() == world_size() - 1;
  const auto bind = [](auto* first, std::size_t count, Reduce reduce) {
    static_cast<void>(mpi::bind_allreduce(MPI_COMM_WORLD, first, count, reduce));
  };
  EXPECT_TRUE(throws<InvalidPointer>([&] { bind(values.data() + (odd ? 1 : 0), 2, Reduce::Sum); },
                                     {"bind_allreduce"}));
  EXPECT_TRUE(throws<InvalidPointer>([&] { bind(odd ? nullptr : values.data(), 2, Reduce::Sum); },
                                     {"bind_allreduce"}));
  EXPECT_TRUE(throws<Error>([&] { bind(values.data(), 2, std::bit_cast<Reduce>(std::uint8_t{7})); },
                            {"7 is not a Reduce"}));
  if (world_size() == 1) return;
  EXPECT_TRUE(
      throws<Error>([&] { bind(values.data(), odd ? 1 : 2, Reduce::Sum); }, {"1 value(s)", "2 value(s)"}));
  EXPECT_TRUE(throws<Error>([&] { bind(values.data(), 2, odd ? Reduce::Min : Reduce::Sum); },
                            {"reduction Min", "reduction Sum"}));
  auto* const integers = reinterpret_cast<std::int64_t*>(values.data());
  EXPECT_TRUE(
      throws<Error>([&] { odd ? bind(integers, 2, Reduce::Sum) : bind(values.data(), 2, Reduce::Sum); },
                    {"int64", "double"}));
}

}  // namespace
}  // namespace twinmem::test
