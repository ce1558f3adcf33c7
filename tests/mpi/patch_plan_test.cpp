#include <array>
#include <chrono>
#include <complex>
#include <map>

#include <twinmem/sim.hpp>

#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

using mpi::Boundary;
using Patches = std::vector<mpi::Patch>;

/// Four cells for each rank, between walls.
mpi::Domain strip() { return {.axes = 1, .cells = {4 * world_size()}, .ghost = {2}}; }
Patches part_of_strip() { return {{{4 * world_rank()}, {4}}}; }

/// Dealt to the ranks in turn.
Patches cubes(int cells, int width) {
  Patches mine;
  const int across = cells / width;
  for (int i = world_rank(); i < across * across * across; i += world_size())
    mine.push_back({{i % across * width, i / across % across * width, i / across / across * width},
                    {width, width, width}});
  return mine;
}

TEST(Patches, ThatTouchOnlyAtACornerFillThatGhostAndNoOther) {
  Patches mine;
  if (world_rank() == 0) mine.push_back({{0, 0}, {1, 1}});
  if (odd_one_out()) mine.push_back({{1, 1}, {1, 1}});
  mpi::PatchPlan plan(MPI_COMM_WORLD, {.axes = 2, .cells = {2, 2}, .ghost = {1, 1}}, mine);
  std::vector<std::vector<int>> values(mine.size(), std::vector<int>(9));
  std::vector<int*> arrays;
  for (std::size_t i = 0; i < mine.size(); ++i) {
    values[i][4] = 1 + mine[i].first[0];
    arrays.push_back(values[i].data());
  }
  plan.exchange({mpi::patch_field(arrays)});
  for (std::size_t i = 0; i < mine.size(); ++i) {
    EXPECT_EQ(values[i], (mine[i].first[0] == 0 ? std::vector{0, 0, 0, 0, 1, 0, 0, 0, 2}
                                                : std::vector{1, 0, 0, 0, 2, 0, 0, 0, 0}));
  }
}

TEST(Patches, TakeOneMessageForEachPeerAndTheSameLaunchesHoweverManyTheyAre) {
  std::vector<std::size_t> launches;
  for (const int width : {4, 2}) {
    const Patches mine = cubes(12, width);
    mpi::PatchPlan plan(MPI_COMM_WORLD,
                        {.cells = {12, 12, 12}, .ghost = {1, 1, 1}, .periodic = {true, true, false}}, mine,
                        {.transport = Transport::Staged});
    std::vector<Array<double>> arrays;
    for (std::size_t i = 0; i < mine.size(); ++i)
      fill(arrays.emplace_back(216, AllocOptions{.kind = AllocKind::Device}).data(), 216, 1.0);
    const mpi::Field field =
        mpi::patch_field(arrays, Side::Device).boundary(2, Boundary::odd(), Boundary::nearest());
    plan.exchange({field});
    const auto count = [] { return on_backend("sim") ? sim::calls(sim::Call::Launch) : 0; };
    const std::size_t before = count();
    const Wiretap tap;
    plan.exchange({field});
    launches.push_back(count() - before);
    EXPECT_LE(tap.sends(), static_cast<std::size_t>(world_size()));
  }
  EXPECT_EQ(launches[0], launches[1]);
  EXPECT_LE(launches[0], 2U);
}

TEST(Patches, AreFoundInAVastDomainWithOneThatDwarfsTheRest) {
  constexpr int vast = 2'000'000'000;
  Patches mine = {{{vast - 1 - world_rank(), 0}, {1, 1}}};
  if (world_rank() == 0) mine.push_back({{0, 0}, {vast / 2, 1000}});
  const mpi::PatchPlan plan(MPI_COMM_WORLD,
                            {.axes = 2, .cells = {vast, vast}, .ghost = {1, 1}, .periodic = {true}}, mine);
  if (world_rank() != 0) return;
  // Its only neighbour lies across the period.
  EXPECT_EQ(plan.interior(1).first[0], 2U);
  EXPECT_EQ(plan.interior(1).count, (std::array<std::size_t, 3>{(vast / 2) - 1, 1000, 1}));
  EXPECT_EQ(plan.shell(1).size(), 1U);
  EXPECT_TRUE(throws<Error>([&] { plan.interior(2); }, {"no patch 2"}));
}

TEST(Patches, SumToTheSameBitsWhicheverRanksHaveThem) {
  const mpi::Domain domain = {.cells = {4, 4, 4}, .ghost = {2, 2, 2}, .periodic = {true, true, true}};
  const auto sums = [&](MPI_Comm comm, const Patches& patches) {
    std::map<std::array<int, 3>, std::vector<double>> values;
    std::vector<double*> arrays;
    for (const auto& [first, cells] : patches) {
      std::vector<double>& own = values[first] = std::vector<double>(216);
      for (int i = 0; double& value : own) value = 1.0 / (++i + first[0] + (3 * first[1]) + (9 * first[2]));
      arrays.push_back(own.data());
    }
    mpi::PatchPlan(comm, domain, patches)
        .exchange({mpi::patch_field(arrays)}, {.operation = mpi::Operation::ReverseSum});
    return values;
  };
  Patches all;
  for (int i = 8; i-- > 0;) all.push_back({{i % 2 * 2, i / 2 % 2 * 2, i / 4 * 2}, {2, 2, 2}});
  const auto alone = sums(MPI_COMM_SELF, all);
  for (const auto& [first, values] : sums(MPI_COMM_WORLD, cubes(4, 2))) EXPECT_EQ(values, alone.at(first));
}

TEST(BadPatches, FailOnEveryRankWithTheCause) {
  const auto refused = [](const mpi::Domain& odd, const Patches& more,
                          std::initializer_list<std::string_view> parts) {
    Patches mine = part_of_strip();
    if (odd_one_out()) mine.insert(mine.end(), more.begin(), more.end());
    return throws<Error>([&] { mpi::PatchPlan(MPI_COMM_WORLD, odd_one_out() ? odd : strip(), mine); }, parts);
  };
  EXPECT_TRUE(refused(strip(), {{{1}, {2}}}, {"overlap", "patch 0 of rank 0", "2 cells from (1)"}));
  EXPECT_TRUE(refused(strip(), {{{-1}, {1}}}, {"patch 1", "leaves the domain"}));
  EXPECT_TRUE(refused(strip(), {{{2'000'000'000}, {2'000'000'000}}}, {"patch 1", "leaves the domain"}));
  EXPECT_TRUE(refused(strip(), {{{0}, {-1}}}, {"patch 1", "negative"}));
  EXPECT_TRUE(refused({.axes = 4}, {}, {"1 to 3 axes"}));
  EXPECT_TRUE(refused({.axes = 1, .cells = {0}}, {}, {"0 cells"}));
  EXPECT_TRUE(throws<Error>(
      [] {
        mpi::PatchPlan(MPI_COMM_SELF, {.ghost = {99, 99, 99}, .periodic = {true, true, true}}, Patches(1));
      },
      {"more than 4096 periods"}));
  if (world_size() == 1) return;
  mpi::Domain periodic = strip();
  periodic.periodic[0] = true;
  EXPECT_TRUE(
      refused(periodic, {}, {"disagree on the domain", "a periodic axis 0", "rank 0 has walls on axis 0"}));
}

TEST(BadPatches, InARebuildLeaveThePlanAsItWas) {
  mpi::PatchPlan plan(MPI_COMM_WORLD, strip(), part_of_strip());
  EXPECT_TRUE(throws<Error>([&] { plan.rebuild(Patches(2)); }, {"overlap"}));
  EXPECT_NO_THROW(plan.self_test());
}

TEST(BadPatches, AFirstExchangeThatOneRankGetsWrongFailsOnAllAndChangesNothing) {
  mpi::PatchPlan plan(MPI_COMM_WORLD, strip(), part_of_strip());
  for (int build = 0; build < 2; ++build) {
    std::vector<int> values = {0, 0, 1, 2, 3, 4, 0, 0};
    const mpi::Field good =
        mpi::patch_field(std::vector{values.data()}).boundary(0, Boundary::even(), Boundary::even());
    const auto refused = [&](const mpi::Field& bad, std::initializer_list<std::string_view> parts) {
      return throws<Error>([&] { plan.exchange({odd_one_out() ? bad : good}); }, parts);
    };
    EXPECT_TRUE(refused(mpi::patch_field(std::vector(2, values.data())), {"2 array(s)", "1 patch(es)"}));
    EXPECT_TRUE(refused(good.boundary(1, Boundary::even(), {}), {"axis 1", "no such axis"}));
    std::vector<Array<int>> too_short(1);
    too_short[0] = Array<int>(7);
    EXPECT_TRUE(refused(mpi::patch_field(too_short, Side::Device), {"7 elements", "patch 0"}));
    EXPECT_EQ(values, (std::vector{0, 0, 1, 2, 3, 4, 0, 0}));
    plan.exchange({good});
    EXPECT_EQ(values[0], world_rank() == 0 ? 2 : 3);
    plan.rebuild(part_of_strip());
  }
}

TEST(BadPatches, ARankThatNeverExchangesIsNamedAtTheTimeOut) {
  if (world_size() != 2) GTEST_SKIP();
  mpi::PatchPlan plan(MPI_COMM_WORLD, strip(), part_of_strip(), {.timeout = std::chrono::milliseconds(50)});
  std::vector<int> values(8);
  if (world_rank() == 0) {
    EXPECT_TRUE(
        throws<Error>([&] { plan.exchange({mpi::field(values.data())}); }, {"rank 1 did not answer"}));
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST(PatchPlan, ChecksARememberedFieldAgainOnceABlockOfItsHasChanged) {
  const std::vector<mpi::Patch> patches = {{{0}, {2}}, {{2}, {2}}};
  mpi::PatchPlan plan(MPI_COMM_SELF, {.axes = 1, .cells = {4}, .ghost = {1}, .periodic = {true}}, patches);
  Array<int> first = on_the_device<int>({0, 1, 2, 0});
  Array<int> second(4, {.kind = AllocKind::Device});
  std::vector<int*> arrays = {first.data(), second.data()};
  for (int round = 0; round < 3; ++round) {
    fill(second.data(), 4, round);
    plan.exchange({mpi::patch_field(arrays)});
    EXPECT_EQ(values_of(first), (std::vector{round, 1, 2, round}));
  }
  // The pool gives a shorter block the same address.
  second.reset();
  manager().trim();
  second = Array<int>(3, {.kind = AllocKind::Device, .label = "shorter"});
  arrays[1] = second.data();
  EXPECT_TRUE(throws<InvalidPointer>([&] { plan.exchange({mpi::patch_field(arrays)}); }, {"shorter"}));
}

TEST(Walls, ReflectFloatsExactlyAndAStaggeredAxisAboutItsValueOnTheWall) {
  mpi::HaloPlan plan(MPI_COMM_SELF, {{3}, {2}}, {mpi::Neighbours{}});
  Array<float> cells = on_the_device<float>({9, 9, 0.1F, 0.2F, 0.3F, 9, 9});
  Array<double> faces = on_the_device<double>({9, 9, 1, 2, 3, 4, 9, 9});
  plan.exchange({mpi::field(cells.data()).boundary(0, Boundary::odd(), Boundary::constant(0.7)),
                 mpi::field(faces.data())
                     .centred(mpi::Centring::FaceX)
                     .boundary(0, Boundary::odd(0.25), Boundary::even())});
  EXPECT_EQ(values_of(cells), (std::vector{-0.2F, -0.1F, 0.1F, 0.2F, 0.3F, 0.7F, 0.7F}));
  EXPECT_EQ(values_of(faces), (std::vector<double>{-2.5, -1.5, 1, 2, 3, 4, 3, 2}));
}

TEST(Walls, CopyElementsOfAnyTypeAndRefuseRulesThatTheyCannotCompute) {
  mpi::HaloPlan plan(MPI_COMM_SELF, {{2, 1}, {1, 0}}, {mpi::Neighbours{}, {0, 0}});
  std::string letters = "?ab?";
  plan.exchange({mpi::field(letters.data()).boundary(0, Boundary::even(), Boundary::nearest())});
  EXPECT_EQ(letters, "aabb");

  const auto refused = [&]<class T>(T zero, int axis, Boundary rule, std::string_view cause) {
    std::vector<T> values(4, zero);
    return throws<Error>([&] { plan.exchange({mpi::field(values.data()).boundary(axis, {}, rule)}); },
                         {"field 0", cause});
  };
  EXPECT_TRUE(refused('a', 0, Boundary::odd(), "needs float, double or integers"));
  EXPECT_TRUE(refused(0U, 0, Boundary::odd(), "with a sign"));
  EXPECT_TRUE(refused(0, 0, Boundary::constant(0.5), "int32 cannot hold"));
  EXPECT_TRUE(refused(0.0F, 0, Boundary::constant(1e300), "float cannot hold"));
  EXPECT_TRUE(refused(std::complex<double>(), 0, Boundary::constant(1), "complex"));
  EXPECT_TRUE(refused(0.0, 1, Boundary::even(), "periodic"));
  EXPECT_TRUE(refused(0.0, -1, Boundary::even(), "no such axis"));
}

}  // namespace
}  // namespace twinmem::test
