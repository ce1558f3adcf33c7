#include <bit>
#include <cfenv>
#include <cmath>
#include <complex>
#include <limits>
#include <numeric>

#include "mpi/exact_sum.hpp"
#include "mpi/relay.hpp"
#include "mpi/stored_field.hpp"

namespace twinmem::test {
namespace {

using mpi::Reduction;

/// Deals a list that every rank knows to the ranks, as a grid of one axis without ghosts.
template <class T>
class DealtList {
 public:
  explicit DealtList(const std::vector<T>& all, Memory memory = Memory::Device,
                     const mpi::PlanOptions& options = {})
      : domain_{.axes = 1, .cells = {static_cast<int>(all.size())}},
        patch_(mpi::decompose(MPI_COMM_WORLD, domain_)),
        plan_(MPI_COMM_WORLD, domain_, {&patch_, 1}, options),
        values_(static_cast<std::size_t>(patch_.cells[0]), options_for(memory)) {
    copy(values_.data(), all.data() + patch_.first[0], values_.size());
  }

  mpi::PatchPlan& plan() { return plan_; }
  Array<T>& values() { return values_; }
  mpi::Field field() const { return mpi::field(values_.data()); }
  double sum() { return plan_.reduce({Reduction::sum(field())}).front(); }

 private:
  mpi::Domain domain_;
  mpi::Patch patch_;
  mpi::PatchPlan plan_;
  Array<T> values_;
};

/// Returns the sum, after checking that the host and the device give the same bits for either order.
template <class T>
double checked_sum(std::vector<T> terms) {
  const double sum = DealtList(terms).sum();
  std::ranges::reverse(terms);
  EXPECT_EQ(std::bit_cast<std::uint64_t>(DealtList(terms, Memory::Pageable).sum()),
            std::bit_cast<std::uint64_t>(sum));
  return sum;
}

using DoubleLimits = std::numeric_limits<double>;

TEST(Reductions, SumDataThatCancelsOrSpansEveryExponent) {
  EXPECT_EQ(checked_sum<double>({1e20, 1, -1e20, 0.5}), 1.5);
  EXPECT_EQ(checked_sum<double>({DoubleLimits::max(), DoubleLimits::max(), -DoubleLimits::max()}),
            DoubleLimits::max());
  EXPECT_EQ(checked_sum<double>({DoubleLimits::min(), -DoubleLimits::denorm_min(), -DoubleLimits::min()}),
            -DoubleLimits::denorm_min());
  EXPECT_EQ(checked_sum<double>({-1, -0x1p-53, -0x1p-75}), -1 - 0x1p-52);

  std::mt19937_64 random(1);
  std::vector<double> terms;
  for (int exponent = -1074; exponent < 1023; ++exponent)
    terms.push_back(std::ldexp(std::uniform_real_distribution(-1.0, 1.0)(random), exponent));
  for (const std::size_t count : {40U, 200U, 1075U, 2097U}) {
    std::vector some(terms.begin(), terms.begin() + static_cast<std::ptrdiff_t>(count));
    some.insert(some.end(), {-some[count - 1], -some[count - 2], -some[count - 3]});
    std::ranges::shuffle(some, random);
    ExactSum exact;
    for (const double term : some) exact.add(term);
    EXPECT_TRUE(exact.allows(checked_sum(some)));
  }
}

TEST(Reductions, TreatNanAndInfinitiesAsAdditionDoes) {
  constexpr double infinity = DoubleLimits::infinity();
  EXPECT_EQ(checked_sum<double>({1, infinity, -DoubleLimits::max(), infinity}), infinity);
  EXPECT_EQ(checked_sum<float>({1, -HUGE_VALF, 2}), -infinity);
  EXPECT_EQ(checked_sum<double>({-DoubleLimits::max(), -DoubleLimits::max()}), -infinity);
  EXPECT_TRUE(std::isnan(checked_sum<double>({infinity, 1, -infinity})));
  EXPECT_TRUE(std::isnan(checked_sum<double>({1, -DoubleLimits::quiet_NaN(), infinity})));

  DealtList<double> list({0.0, -0.0, 1e200, DoubleLimits::quiet_NaN(), -DoubleLimits::quiet_NaN()});
  DealtList<double> zeros({0.0, -0.0, 0.0});
  mpi::FieldIndex nan;
  const std::vector<double> results =
      list.plan().reduce({Reduction::min(list.field(), &nan), Reduction::max(list.field())});
  EXPECT_TRUE(std::isnan(results[0]) && std::isnan(results[1]));
  EXPECT_EQ(nan.index[0], 3);
  const std::vector<double> signs =
      zeros.plan().reduce({Reduction::min(zeros.field()), Reduction::max(zeros.field())});
  EXPECT_TRUE(std::signbit(signs[0]) && !std::signbit(signs[1]));
}

TEST(Reductions, AddAndCompareIntegersExactly) {
  constexpr std::int64_t large = std::numeric_limits<std::int64_t>::max();
  EXPECT_EQ(checked_sum<std::int64_t>({large, large, -large, 3, -large}), 3);
  EXPECT_EQ(checked_sum<std::uint32_t>({UINT32_MAX, UINT32_MAX}), 2.0 * UINT32_MAX);
  DealtList<std::int64_t> list({large - 1, large, large - 2});
  mpi::FieldIndex least;
  mpi::FieldIndex greatest;
  list.plan().reduce({Reduction::min(list.field(), &least), Reduction::max(list.field(), &greatest)});
  EXPECT_EQ(least.index[0], 2);
  EXPECT_EQ(greatest.index[0], 1);
}

TEST(Reductions, IgnoreTheProgramsRoundingModeAndRaiseNoException) {
  std::vector<double> terms(100);
  for (int i = 0; double& term : terms) ++i, term = std::ldexp(1.0 / i, i);
  DealtList list(terms, Memory::Pageable);
  const auto dot = [&] { return list.plan().reduce({Reduction::dot(list.field(), list.field())}).front(); };
  const double expected = dot();
  std::fesetround(FE_UPWARD);
  const double upward = dot();
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(upward, expected);
}

TEST(Reductions, CoverFieldsThatTakeManyBlocksOfThreads) {
  const std::size_t count = on_real_gpu() ? 20000003 : 70001;
  std::vector<double> terms(count);
  std::iota(terms.begin(), terms.end(), 1.0);
  terms[count - 7] = terms[count / 3] = -1;
  const double expected = std::accumulate(terms.begin(), terms.end(), 0.0);
  DealtList list(terms);
  mpi::FieldIndex least;
  std::vector many(9, Reduction::sum(list.field()));  // They are more than one pass takes.
  many[4] = Reduction::min(list.field(), &least);
  std::vector results(9, expected);
  results[4] = -1;
  EXPECT_EQ(list.plan().reduce(many), results);
  EXPECT_TRUE(std::cmp_equal(least.index[0], count / 3));
  EXPECT_EQ(list.sum(), expected);
  EXPECT_TRUE(list.plan().reduce({}).empty());
}

TEST(Reductions, CountEachEntryOfAnIndexPlanOnce) {
  // Each rank has the nodes 2r, 2r + 1 and 2r + 2 of a ring, and the first one twice.
  const mpi::GlobalId nodes = 2 * mpi::GlobalId{world_size()};
  const mpi::GlobalId first = 2 * mpi::GlobalId{world_rank()};
  const std::vector<mpi::GlobalId> ids = {first + 1, first, (first + 2) % nodes, first};
  std::vector<std::array<float, 2>> values;
  for (const mpi::GlobalId id : ids) values.push_back({static_cast<float>(id + 1), id == 0 ? 7.0F : -1.0F});
  const Array<std::array<float, 2>> on_device = on_the_device(values);
  const auto expect_each_once = [&](mpi::IndexPlan plan, const mpi::FieldIndex& expected) {
    for (const mpi::Field& field : {mpi::field(values.data()), mpi::field(on_device.data())}) {
      mpi::FieldIndex least;
      const std::vector<double> results = plan.reduce({Reduction::sum(field), Reduction::min(field, &least)});
      const mpi::GlobalId sum = (nodes * (nodes + 1) / 2) + 7 - (nodes - 1);
      EXPECT_EQ(results, (std::vector<double>{static_cast<double>(sum), -1}));
      EXPECT_TRUE(least == expected);
    }
  };
  expect_each_once({MPI_COMM_WORLD, mpi::SharedIds{ids}}, {{1, 0, 0}, 1});
  expect_each_once({MPI_COMM_WORLD, mpi::GhostIds{ids, 2}}, {{1, 0, 0}, 1});
  const mpi::IndexPlan shared(MPI_COMM_WORLD, mpi::SharedIds{ids});
  expect_each_once({MPI_COMM_WORLD, mpi::SendsAndReceives{4, shared.sends(), shared.receives()}},
                   {{0, 0, 0}, 1});
  const mpi::IndexPlan ghosts(MPI_COMM_WORLD, mpi::GhostIds{ids, 2});
  expect_each_once({MPI_COMM_WORLD, mpi::SendsOnly{2, ghosts.sends()}}, {{0, 0, 0}, 1});
}

TEST(Reductions, CountBothSidesOfAWallBetweenRanks) {
  // The ranks lie along x. Those with even numbers are periodic in y, and the others have walls there.
  const int rank = world_rank();
  const int along_y = rank % 2 == 0 ? rank : MPI_PROC_NULL;
  const std::vector<mpi::Neighbours> neighbours = {
      {rank == 0 ? MPI_PROC_NULL : rank - 1, rank + 1 == world_size() ? MPI_PROC_NULL : rank + 1},
      {along_y, along_y}};
  mpi::HaloPlan plan(MPI_COMM_WORLD, {.cells = {2, 2}, .corners = false}, neighbours);
  const std::vector<double> ones(9, 1.0);
  const auto sum = [&](mpi::Centring centring) {
    return plan.reduce({Reduction::sum(mpi::field(ones.data()).centred(centring))}).front();
  };
  EXPECT_EQ(sum(mpi::Centring::FaceY), (4 * world_size()) + (world_size() / 2 * 2));
  if (world_size() == 1) return;
  EXPECT_TRUE(throws<Error>([&] { sum(mpi::Centring::Vertex); }, {"several axes", "wall between two ranks"}));
}

TEST(Reductions, GiveNoPlaceAmongRanksThatNoNeighboursJoin) {
  if (world_size() == 1) GTEST_SKIP();
  mpi::HaloPlan plan(MPI_COMM_WORLD, {.cells = {1}}, {mpi::Neighbours{}});
  const double one = 1;
  mpi::FieldIndex place;
  EXPECT_TRUE(throws<Error>([&] { plan.reduce({Reduction::min(mpi::field(&one), &place)}); },
                            {"no neighbours join"}));
  EXPECT_EQ(plan.reduce({Reduction::sum(mpi::field(&one))}).front(), world_size());
}

TEST(Reductions, RefuseASurfaceFieldWhosePatchesDoNotReachIndexZero) {
  const mpi::Domain domain = {.cells = {2, world_size(), 8}};
  const mpi::Patch above = {{0, world_rank(), 2}, {2, 1, 6}};
  const mpi::Patch below = {{0, world_rank(), 0}, {odd_one_out() ? 1 : 2, 1, 2}};
  const std::vector<mpi::Patch> patches = {above, below};
  std::array<double, 4> values = {1, 1, 1, 1};
  std::array<double, 2> copied = {};
  const mpi::Field surface = mpi::patch_field(std::vector{values.data(), values.data() + 2}).dimensions("xy");
  mpi::PatchPlan plan(MPI_COMM_WORLD, domain, patches);
  EXPECT_TRUE(throws<Error>([&] { plan.reduce({Reduction::sum(surface)}); }, {"axis 2", "below patch 0"}));
  mpi::Redistribution columns(MPI_COMM_WORLD, domain, {patches}, {{{{0, world_rank(), 0}, {2, 1, 8}}}});
  EXPECT_TRUE(throws<Error>([&] { columns.copy({{surface, mpi::field(copied.data()).dimensions("xy")}}); },
                            {"axis 2", "source patches"}));
}

TEST(Reductions, TakeAnEmptyViewWhoseStridesSayNothingOfItsOrder) {
  mpi::HaloPlan plan(Cartesian({world_size(), 1, 1}, {0, 0, 0}), {.cells = {4, 0, 5}});
  mpi::detail::FieldSpec empty = mpi::field(static_cast<double*>(nullptr)).order({1, 2, 0}).spec();
  empty.shape = {3, {4, 0, 5}, {}};
  EXPECT_EQ(plan.reduce({Reduction::max(mpi::Field(empty))}).front(), -HUGE_VAL);
}

TEST(Reductions, ShareOneMessageForEachPeer) {
  if (world_size() > 8) GTEST_SKIP();
  DealtList<double> list(std::vector<double>(40, 1.0), Memory::Device, {.transport = Transport::Staged});
  const mpi::Field u = list.field();
  const auto reduce = [&] {
    list.plan().reduce({Reduction::sum(u), Reduction::dot(u, u), Reduction::max(u)});
  };
  reduce();
  const Wiretap wiretap;
  reduce();
  EXPECT_TRUE(std::cmp_equal(wiretap.sends(), world_size() - 1));
}

TEST(Reductions, ThatAreBadOnOneRankThrowOnEveryRankAndLeaveThePlanWorking) {
  DealtList<double> list(std::vector<double>(static_cast<std::size_t>(2 * world_size()), 1.0));
  const mpi::Field u = list.field();
  Array<double> results(2, {.kind = AllocKind::Device});
  Array<float> floats(2, {.kind = AllocKind::Device});
  std::array<std::complex<double>, 2> complex = {};
  std::array<std::int16_t, 2> shorts = {};
  std::array<double, 4> on_host = {};
  const auto expect_refusal = [&](const std::vector<Reduction>& odd,
                                  std::initializer_list<std::string_view> parts) {
    const std::vector<Reduction> own = odd_one_out() ? odd : std::vector{Reduction::sum(u)};
    EXPECT_TRUE(throws<Error>([&] { list.plan().reduce(own); }, parts));
    EXPECT_TRUE(
        throws<Error>([&] { static_cast<void>(list.plan().bind_reduce(own, results.data())); }, parts));
  };
  expect_refusal({Reduction::sum(mpi::field(list.values().data() + 1))}, {"reduction 0", "past its end"});
  expect_refusal({Reduction::sum({})}, {"reduction 0", "empty"});
  expect_refusal({Reduction::sum(mpi::field(complex.data()))}, {"complex"});
  expect_refusal({Reduction::max(mpi::field(shorts.data()))}, {"2 bytes", "maximum"});
  expect_refusal({Reduction::dot(u, mpi::field(floats.data()))}, {"double", "float"});
  mpi::FieldIndex place;
  expect_refusal({Reduction::min(u, &place), Reduction::max(u, &place)}, {"FieldIndex", "overlaps"});
  expect_refusal(
      {Reduction::sum(
          mpi::field(on_host.data()).components(3, mpi::ComponentAxis::Last).dimensions("xc", {2}))},
      {"both 3 components and 2"});
  expect_refusal({Reduction::sum(mpi::field(on_host.data()).dimensions("xz"))},
                 {"1 dimension(s) of components", "0 count(s)"});
  if (discrete()) expect_refusal({Reduction::dot(u, mpi::field(on_host.data()))}, {"host", "device"});
  if (world_size() > 1) {
    expect_refusal({Reduction::min(u)}, {"sum", "minimum"});
    expect_refusal({Reduction::sum(u), Reduction::sum(u)}, {"1 reduction(s)", "2 reduction(s)"});
    expect_refusal({Reduction::sum(mpi::field(floats.data()))}, {"double", "float"});
    expect_refusal({Reduction::sum(mpi::field(on_host.data()).centred(mpi::Centring::FaceX))}, {"staggered"});
  }
  EXPECT_TRUE(throws<InvalidPointer>(
      [&] {
        static_cast<void>(
            list.plan().bind_reduce({Reduction::sum(u)}, odd_one_out() ? nullptr : results.data()));
      },
      {"results"}));
  EXPECT_TRUE(throws<Error>(
      [&] { static_cast<void>(list.plan().bind_reduce({Reduction::sum(u)}, list.values().data() + 1)); },
      {"overlaps", "results"}));
  EXPECT_EQ(list.sum(), 2 * world_size());
}

TEST(Reductions, NameAPeerThatDoesNotCome) {
  if (world_size() == 1) GTEST_SKIP();
  for (const bool is_first_call : {true, false}) {
    DealtList<double> list({1, 2, 3}, Memory::Device,
                           {.timeout = std::chrono::milliseconds(is_first_call ? 100 : 700)});
    if (!is_first_call) {
      EXPECT_EQ(list.sum(), 6);
    }
    if (!odd_one_out()) {
      EXPECT_TRUE(throws<Error>([&] { list.sum(); }, {"waited"}));
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST(BoundReductions, RunInAGraphAndLeaveTheirResultsForTheNextKernel) {
  on_each_transport([](Transport transport) {
    const auto ranks = static_cast<std::size_t>(world_size());
    DealtList<std::uint32_t> list(std::vector<std::uint32_t>(300 * ranks), Memory::Device,
                                  {.transport = transport});
    Array<double> result(1, {.kind = AllocKind::Device});
    Array<double> seen(1);
    mpi::BoundExchange sum = list.plan().bind_reduce({Reduction::sum(list.field())}, result.data());
    const OwnedStream stream;
    auto* const bytes = reinterpret_cast<std::uint8_t*>(list.values().data());
    const auto step = [&] {
      launch({bytes, bytes, 1200, 1, 1}, stream);
      sum.enqueue(stream);
      copy(seen.data(), result.data(), 1, stream);
    };
    std::optional<Graph> graph;
    if (!binding_blocks(list.plan())) graph.emplace(stream, step);
    for (int round = 1; round <= 4; ++round) {
      graph ? graph->launch(stream) : step();
      stream.wait();
      EXPECT_EQ(seen[0], 300.0 * world_size() * round * 0x01010101);
    }
  });
}

TEST(BoundReductions, ReadATrackedFieldWithoutMakingItsOtherSideStale) {
  DealtList<double> list(std::vector<double>(static_cast<std::size_t>(world_size())));
  Array<double> u(1, {.mirror = Mirror::Evictable});
  Array<double> result(1);
  const OwnedStream stream;
  const mpi::Field field = mpi::field(on_device(u, Access::Write, stream).data());
  mpi::BoundExchange sum = list.plan().bind_reduce({Reduction::sum(field)}, result.device_data());
  for (const double value : {2.0, 5.0}) {
    on_host(u, Access::Write)[0] = value;
    sum.enqueue(stream);
    EXPECT_EQ(on_host(result, Access::Read)[0], value * world_size());
    const Traffic traffic;
    EXPECT_EQ(on_host(u, Access::Read)[0], value);
    EXPECT_EQ(traffic.down(), 0U);
  }
}

TEST(BoundReductions, EndWithARebuildOrWithAPeersExchange) {
  DealtList<double> list({1, 2, 3});
  Array<double> result(1, {.kind = AllocKind::Device});
  const OwnedStream stream;
  std::optional<mpi::BoundExchange> sum =
      list.plan().bind_reduce({Reduction::sum(list.field())}, result.data());
  if (odd_one_out()) sum.reset();
  MPI_Barrier(MPI_COMM_WORLD);
  if (sum) {
    EXPECT_TRUE(throws<Error>([&] { sum->enqueue(stream), stream.wait(); }, {"destroyed"}));
  }
  sum.reset();

  sum = list.plan().bind_reduce({Reduction::sum(list.field())}, result.data());
  list.plan().rebuild({});
  EXPECT_TRUE(throws<Error>([&] { sum->enqueue(stream); }, {"rebuilt"}));
}

}  // namespace
}  // namespace twinmem::test
