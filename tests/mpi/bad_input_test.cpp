#include <chrono>
#include <climits>
#include <functional>

#include <twinmem/sim.hpp>

#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

const mpi::Grid line_grid = {{4, 1, 1}, {2, 0, 0}};

TEST(BadPlans, FailOnEveryRankWithTheCause) {
  const Cartesian comm({world_size(), 1}, {1, 0});
  const std::string culprit = "rank " + std::to_string(world_size() - 1);
  const auto refused = [&](const mpi::Grid& usual, const mpi::Grid& odd,
                           std::initializer_list<std::string_view> parts) {
    return throws<Error>([&] { mpi::HaloPlan(comm, odd_one_out() ? odd : usual); }, parts);
  };
  const mpi::Grid empty = {{0, 1, 1}, {2, 0, 0}};
  EXPECT_TRUE(refused(empty, empty, {"axis 0 is periodic", "no rank has a cell"}));
  EXPECT_TRUE(throws<Error>([] { mpi::HaloPlan(MPI_COMM_SELF, {{1}, {1'000'000'000}}, {{0, 0}}); },
                            {"more than 4096 ranks or periods"}));
  EXPECT_TRUE(refused(line_grid, {{-4, 1, 1}, {2, 0, 0}}, {culprit, "negative"}));
  EXPECT_TRUE(throws<Error>([] { mpi::HaloPlan(MPI_COMM_WORLD, line_grid); }, {"Cartesian"}));
  EXPECT_TRUE(throws<Error>([] { mpi::HaloPlan(MPI_COMM_WORLD, line_grid, {{.upper = 999}}, {}); }, {"999"}));
  EXPECT_TRUE(throws<Error>([] { mpi::HaloPlan(MPI_COMM_WORLD, line_grid, {{.upper = rank_after(1)}}, {}); },
                            {"does not have"}));
  if (world_size() == 1) return;
  EXPECT_TRUE(refused(line_grid, {{4, 3, 1}, {2, 0, 0}}, {culprit, "1 cells along axis 1, but 3"}));
  EXPECT_TRUE(refused(line_grid, {{4, 1, 1}, {1, 0, 0}}, {culprit, "2 ghost layers, but 1"}));
}

TEST(BadPlans, DirectOnAnMpiThatIsNotGpuAwareFailsBeforeAnySend) {
  if (!discrete() || transports().back() == Transport::Direct) GTEST_SKIP();
  const Cartesian comm = ring();
  const Wiretap tap;
  EXPECT_TRUE(throws<Error>([&] { mpi::HaloPlan(comm, line_grid, {.transport = Transport::Direct}); },
                            {"GPU support"}));
  EXPECT_TRUE(tap.messages().empty());
}

TEST(BadPlans, AnArgumentThatOneRankRefusesAtOnceStillFailsOnAll) {
  const std::vector<mpi::Neighbours> axes(odd_one_out() ? 0 : 1);
  EXPECT_TRUE(throws<Error>([&] { mpi::HaloPlan(MPI_COMM_WORLD, line_grid, axes); }, {"at least one axis"}));
}

TEST(BadCommunicators, GetAnErrorAndNotAnAbort) {
  EXPECT_TRUE(throws<Error>([] { mpi::select_device(MPI_COMM_NULL); }, {"MPI_COMM_NULL"}));
  if (world_size() == 1) return;
  MPI_Comm group = MPI_COMM_NULL;
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, odd_one_out() ? 1 : 0, 0, &group);
  MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, odd_one_out() ? 0 : world_size() - 1, 5, &inter);
  EXPECT_TRUE(throws<Error>([&] { mpi::HaloPlan(inter, line_grid, {{0, 0}}); }, {"inter-communicator"}));
  EXPECT_TRUE(throws<Error>([&] { mpi::IndexPlan(inter, mpi::SendsOnly{}); }, {"inter-communicator"}));
  EXPECT_TRUE(throws<Error>([&] { mpi::select_device(inter); }, {"inter-communicator"}));
  EXPECT_TRUE(throws<Error>([&] { mpi::report(inter); }, {"inter-communicator"}));
  MPI_Comm_free(&inter);
  MPI_Comm_free(&group);
}

TEST(BadCalls, ThatEveryRankRefusesLeakNoCommunicator) {
  const Cartesian comm = ring();
  const auto refuse_and_destroy = [&] {
    mpi::HaloPlan plan(comm, line_grid);
    EXPECT_TRUE(throws<Error>([&] { plan.exchange({mpi::Field()}); }));
  };
  refuse_and_destroy();
  const int before = live_communicators();
  for (int i = 0; i < 20; ++i) refuse_and_destroy();
  EXPECT_LE(live_communicators(), before + 2) << "the latest may still be waiting for their peers";
}

TEST(BadCalls, AMessageThatIsTooLongIsAnErrorAndNotAnAbort) {
  mpi::HaloPlan plan(MPI_COMM_WORLD, line_grid, {{rank_after(-1), rank_after(1)}},
                     {.transport = Transport::Staged});
  std::array<int, 8> values = {};
  plan.exchange({mpi::field(values.data())});
  if (world_size() == 1) GTEST_SKIP() << "Open MPI 4 cuts a rank's message to itself without a word";
#ifdef MPICH_VERSION  // 4.0 raises the errors of every request on MPI_COMM_WORLD
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
#endif
  // A second long message could stay untested until the handler is fatal again.
  if (odd_one_out()) lengthen_next_send();
  const bool failed = throws<Error>([&] { plan.exchange({mpi::field(values.data())}); });
  int anywhere = failed ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &anywhere, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  EXPECT_EQ(anywhere, 1);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

TEST(SelfTest, FailsOnEveryRankIfOneGhostIsWrong) {
  const Cartesian comm = ring();
  mpi::HaloPlan plan(comm, line_grid, {.transport = Transport::Staged});
  plan.self_test();  // later ones send nothing but values
  if (odd_one_out()) damage_next_send();
  EXPECT_TRUE(throws<Error>([&] { plan.self_test(); }, {"self_test", "holds the id"}));
}

TEST(BadCalls, AreRefusedBeforeAnySendAndLeaveThePlanWorking) {
  const Cartesian comm = ring();
  mpi::HaloPlan plan(comm, line_grid);
  Array<double> small(7, {.label = "small"});
  Array<char> text(8);
  const mpi::Field field = mpi::field(text.device_data());
  {
    const Wiretap tap;
    EXPECT_TRUE(throws<InvalidPointer>([&] { plan.exchange({mpi::field(small.device_data())}); },
                                       {"64 B", "'small'", "field 0", "8 x 1 x 1"}));
    EXPECT_TRUE(
        throws<InvalidPointer>([&] { plan.exchange({mpi::field(static_cast<int*>(nullptr))}); }, {"null"}));
    EXPECT_TRUE(throws<Error>([&] { plan.exchange({field}, {.depth = 3}); }, {"depth of 3"}));
    EXPECT_TRUE(throws<Error>([&] { plan.exchange({field, mpi::Field()}); }, {"field 1"}));
    EXPECT_TRUE(throws<Error>([&] { plan.exchange(std::vector(401, field)); }, {"at most 400"}));
    EXPECT_TRUE(throws<Error>([&] { plan.exchange({field.pitch(7)}); }, {"pitch"}));
    EXPECT_TRUE(throws<Error>([&] { plan.exchange({field.strides({0, 1, 1})}); }, {"strides"}));
    EXPECT_TRUE(throws<OutOfMemory>([&] { plan.exchange({field.pitch(~std::size_t{0})}); }));
    EXPECT_TRUE(throws<Error>([&] { plan.exchange({field}, {.operation = mpi::Operation::ReverseSum}); },
                              {"reduced"}));
    EXPECT_TRUE(tap.messages().empty());
  }
  EXPECT_NO_THROW(plan.self_test());
}

TEST(BadCalls, AReverseExchangeThatWouldMissAnOwnerOfAStaggeredValueIsRefused) {
  const Cartesian comm({world_size(), 1}, {1, 1});
  std::array<double, 100> values = {};
  const auto refused = [&](const mpi::Grid& grid, std::string_view cause) {
    mpi::HaloPlan plan(comm, grid);
    const mpi::Field field = mpi::field(values.data()).centred(mpi::Centring::FaceX);
    return throws<Error>([&] { plan.exchange({field}, {.operation = mpi::Operation::ReverseSum}); }, {cause});
  };
  EXPECT_TRUE(refused({{4, 4, 1}, {0, 1, 0}}, "a ghost layer"));
  EXPECT_TRUE(refused({{4, 4, 1}, {1, 1, 0}, false}, "corners"));
}

TEST(BadCalls, AContainerShorterThanItsGridIsRefusedEvenInsideALongerBlock) {
  mpi::HaloPlan plan(MPI_COMM_SELF, line_grid, {{0, 0}});
  Array<double> array(20);
  std::span<double> part(array.data(), 7);
  EXPECT_TRUE(throws<InvalidPointer>([&] { plan.exchange({mpi::field(part, Side::Host)}); },
                                     {"has 7 elements", "needs 8"}));
  part = {array.data(), 8};
  EXPECT_NO_THROW(plan.exchange({mpi::field(part, Side::Host)}));
  EXPECT_TRUE(throws<InvalidPointer>(
      [&] { plan.exchange({mpi::field(part, Side::Device).components(2, mpi::ComponentAxis::Last)}); },
      {"needs 16"}));
}

TEST(AbsurdSizes, AreRefusedAgainstALimit) {
  const Cartesian comm({world_size(), 1, 1}, {1, 1, 1});
  EXPECT_TRUE(throws<Error>([&] { mpi::HaloPlan(comm, {{100000, 100000, 100000}, {1, 1, 1}}); }, {"2^44"}));
  EXPECT_TRUE(
      throws<Error>([] { mpi::HaloPlan(MPI_COMM_WORLD, {{4, 1, 1}, {INT_MAX, 0, 0}}, {{}}, {}); }, {"2^31"}));
  mpi::HaloPlan plan(comm, {{20000, 20000, 20000}, {1, 1, 1}});
  EXPECT_TRUE(throws<OutOfMemory>([&] { plan.self_test(); }, {"half of the host's"}));
  double value = 0;
  EXPECT_TRUE(throws<OutOfMemory>([&] { plan.exchange({mpi::field(&value)}); }, {"the limit is 16 TiB"}));
  const std::vector<mpi::GlobalId> unset(20000, -1);
  EXPECT_TRUE(throws<Error>([&] { mpi::IndexPlan(MPI_COMM_WORLD, mpi::SharedIds{unset}); },
                            {"the id -1", "at most 4096"}));
}

using Call = std::function<void(mpi::HaloPlan&)>;

/// Every rank must come out with the error, however far from the odd one it is.
testing::AssertionResult all_fail(const Call& usual, const Call& odd, int agreed_before,
                                  std::initializer_list<std::string_view> parts) {
  const Cartesian comm = ring();
  mpi::HaloPlan plan(comm, line_grid);
  if (agreed_before >= 1) usual(plan);
  if (agreed_before >= 2) odd(plan);
  MPI_Barrier(comm);
  const auto result = throws<Error>(
      [&] {
        for (int step = 0; step < world_size(); ++step) (odd_one_out() ? odd : usual)(plan);
      },
      parts);
  EXPECT_TRUE(throws<Error>([&] { usual(plan); }, {"has failed"}));
  return result;
}

TEST(Disagreement, IsAnErrorThatNamesThePeerAndTheDifference) {
  if (world_size() == 1) GTEST_SKIP();
  Array<double> doubles(16, {.kind = AllocKind::Device});
  Array<std::int64_t> integers(8, {.kind = AllocKind::Device});
  const mpi::Field field = mpi::field(doubles.data());
  const Call usual = [&](mpi::HaloPlan& plan) { plan.exchange({field}); };
  const std::string culprit = "rank " + std::to_string(world_size() - 1);
  for (const int agreed_before : {0, 1, 2}) {
    const auto fails = [&](const Call& odd, std::string_view here, std::string_view there) {
      return all_fail(usual, odd, agreed_before, {culprit, here, there});
    };
    EXPECT_TRUE(fails([&](auto& plan) { plan.exchange({field, field}); }, "1 field(s)", "2 field(s)"));
    EXPECT_TRUE(fails([&](auto& plan) { plan.exchange({field}, {.depth = 1}); }, "depth 2", "depth 1"));
    EXPECT_TRUE(fails([&](auto& plan) { plan.exchange({mpi::field(integers.data())}); }, "double", "int64"));
    EXPECT_TRUE(fails([&](auto& plan) { plan.exchange({field.centred(mpi::Centring::FaceX)}); },
                      "cell-centred", "staggered in x"));
  }
}

TEST(Disagreement, IsFoundWhileALaterExchangeIsEnded) {
  if (world_size() != 2) GTEST_SKIP();
  for (const Transport transport : transports()) {
    if (transport == Transport::Nccl) continue;
    mpi::HaloPlan plan(ring(), line_grid, {.transport = transport});
    Array<double> doubles(8, {.kind = AllocKind::Device});
    Array<float> floats(8, {.kind = AllocKind::Device});
    std::array fields = {mpi::field(doubles.data()), mpi::field(floats.data())};
    for (const mpi::Field& field : fields) plan.exchange({field});
    if (odd_one_out()) std::swap(fields[0], fields[1]);
    EXPECT_TRUE(throws<Error>(
        [&] {
          const mpi::Exchange first = plan.begin({fields[0]});
          plan.begin({fields[1]}).end();
        },
        {"disagree", "double", "float"}));
  }
}

TEST(Disagreement, IsFoundInAnExchangeThatStaysInFlightDuringManyOthers) {
  if (world_size() != 2 || transports().front() == Transport::Nccl) GTEST_SKIP();
  mpi::HaloPlan plan(ring(), line_grid);
  std::array<double, 8> doubles = {};
  std::array<float, 8> floats = {};
  std::array<int, 8> ints = {};
  const std::array fields = {mpi::field(doubles.data()), mpi::field(floats.data()), mpi::field(ints.data())};
  for (const mpi::Field& field : fields) plan.exchange({field});
  EXPECT_TRUE(throws<Error>(
      [&] {
        mpi::Exchange first = plan.begin({fields.at(odd_one_out() ? 0 : 1)});
        for (int i = 0; i < 40; ++i) plan.exchange({fields[2]});
        first.end();
      },
      {"disagree", "double", "float"}));
}

TEST(Disagreement, IsNotReportedForALaterExchangeWithTheSameSequenceNumber) {
  if (world_size() != 2 || transports().front() == Transport::Nccl) GTEST_SKIP();
  mpi::HaloPlan plan(ring(), line_grid);
  std::array<double, 8> doubles = {0, 0, 1, 2, 3, 4, 0, 0};
  std::array<float, 8> floats = {};
  plan.exchange({mpi::field(doubles.data())});
  plan.exchange({mpi::field(floats.data())});
  doubles[2] = 5;
  if (world_rank() == 0) slow_next_receive(std::chrono::milliseconds(500));
  mpi::Exchange first = plan.begin({mpi::field(doubles.data())});
  for (int i = 0; i < 63; ++i) plan.exchange({mpi::field(floats.data())});
  if (world_rank() == 0) first.end();
  plan.exchange({mpi::field(floats.data())});
  first.end();
  EXPECT_EQ(doubles[6], 5);
}

TEST(Disagreement, ARankThatGivesUpOnItsOwnMistakeReleasesItsPeers) {
  const Cartesian comm = ring();
  std::array<int, 8> values = {};
  EXPECT_TRUE(throws<Error>(
      [&] {
        mpi::HaloPlan plan(comm, line_grid);
        for (int step = 0; step < world_size(); ++step)
          plan.exchange({mpi::field(values.data())}, {.depth = odd_one_out() ? 3 : 2});
      },
      {"depth of 3"}));
}

TEST(BadCalls, AnExchangeThatHasFailedStaysFailed) {
  if (!on_backend("sim")) GTEST_SKIP();
  mpi::HaloPlan plan(MPI_COMM_SELF, line_grid, {{0, 0}}, {.transport = Transport::Staged});
  Array<int> values(8, {.kind = AllocKind::Device});
  mpi::Exchange exchange = plan.begin({mpi::field(values.data())});
  sim::inject({.call = sim::Call::Launch});
  for (int again = 0; again < 2; ++again)
    EXPECT_TRUE(throws<Error>([&] { exchange.end(); }, {"injected failure"}));
  EXPECT_TRUE(throws<Error>([&] { exchange.progress(); }, {"injected failure"}));
}

TEST(BadCalls, AnEventThatFailsInALaterExchangeIsAnError) {
  if (!on_backend("sim") || transports().front() == Transport::Nccl) GTEST_SKIP();
  for (const Transport transport : transports()) {
    mpi::HaloPlan plan(ring(), line_grid, {.transport = transport});
    Array<int> values(8, {.kind = AllocKind::Device});
    const OwnedStream stream;
    plan.exchange({mpi::field(values.data())}, {.stream = stream});
    mpi::Exchange exchange = plan.begin({mpi::field(values.data())}, {.stream = stream});
    while (!exchange.progress()) {
    }
    MPI_Barrier(MPI_COMM_WORLD);
    sim::inject({sim::Call::Event});
    EXPECT_TRUE(throws<Error>([&] { exchange.end(); }, {"injected"}));
  }
}

TEST(TimeOut, NamesThePeerThatNeverAnswered) {
  if (world_size() == 1) GTEST_SKIP();
  const Cartesian comm({world_size()}, {0});
  std::array<int, 8> values = {};
  for (const bool agreed_before : {false, true}) {
    const auto timeout = std::chrono::milliseconds(world_rank() == 0 && world_size() <= 3 ? 500 : 2000);
    mpi::HaloPlan plan(comm, line_grid,
                       {.timeout = world_rank() == 0 ? std::optional(timeout) : std::nullopt});
    if (agreed_before) plan.exchange({mpi::field(values.data())});
    MPI_Barrier(comm);
    if (world_rank() == 0) {
      EXPECT_TRUE(
          throws<Error>([&] { plan.exchange({mpi::field(values.data())}); }, {"rank 1 did not answer"}));
    }
    MPI_Barrier(comm);
  }
}

TEST(TimeOut, DoesNotWaitForOtherStreams) {
  if (world_size() != 2 || !discrete() || transports().front() == Transport::Nccl) GTEST_SKIP();
  mpi::HaloPlan plan(ring(), line_grid, {.timeout = std::chrono::milliseconds(300)});
  Array<int> values(8, {.kind = AllocKind::Device});
  Array<double> term(1, {.kind = AllocKind::Device});
  mpi::BoundExchange sum = mpi::bind_allreduce(MPI_COMM_WORLD, term.data(), 1, mpi::Reduce::Sum);
  const OwnedStream stream;
  const OwnedStream other;
  plan.exchange({mpi::field(values.data())});
  if (world_rank() == 0) {
    sum.enqueue(other);
    EXPECT_TRUE(throws<Error>([&] { plan.exchange({mpi::field(values.data())}, {.stream = stream}); },
                              {"did not answer"}));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank() == 1) sum.enqueue(other);
  other.wait();
}

TEST(Unwinding, AbandonsAnExchangeWithoutWaitingForAPeer) {
  const Cartesian comm = ring();
  mpi::HaloPlan plan(comm, line_grid);
  Array<int> values(8, {.kind = AllocKind::Device});
  const auto begin = [&] { return plan.begin({mpi::field(values.data())}); };
  begin().end();
  if (world_rank() == 0) {
    EXPECT_TRUE(throws<std::logic_error>([&] {
      const mpi::Exchange abandoned = begin();
      throw std::logic_error("unwinding");
    }));
  }
  MPI_Barrier(comm);
  if (world_rank() != 0) begin().end();
  EXPECT_NO_THROW(plan.self_test());
}

// Each of these ends MPI, so each has a run of its own.
void finalize_with_a_plan_alive(bool mpi_first) {
  std::optional<mpi::HaloPlan> plan;
  {
    const Cartesian comm = ring();
    plan.emplace(comm, line_grid);
  }
  plan->self_test();
  std::array<int, 8> values = {};
  plan->exchange({mpi::field(values.data())});
  const mpi::Exchange unfinished = plan->begin({mpi::field(values.data())});
  const Warnings warnings;
  std::atomic<bool> kernels_are_over = !uses(*plan, mpi::Route::Kind::Ipc);  // they may read a peer's memory
  const OwnedStream stream;
  stall(stream);
  stream.enqueue([&] { kernels_are_over = true; });
  if (!mpi_first) finalize();
  MPI_Finalize();
  EXPECT_TRUE(kernels_are_over);
  if (mpi_first) finalize();
  EXPECT_TRUE(throws<Error>([&] { plan->exchange({}); }, {"MPI_Finalize"}));
  EXPECT_TRUE(warnings.lines().empty());
}

TEST(Shutdown, MpiFirst) { finalize_with_a_plan_alive(true); }

TEST(Shutdown, TwinmemFirst) { finalize_with_a_plan_alive(false); }

TEST(Disagreement, OnTheSideMattersOnlyToIpc) {
  const Cartesian comm = ring();
  Array<int> array(8);
  for (const Transport transport : transports()) {
    mpi::HaloPlan plan(comm, line_grid, {.transport = transport});
    plan.exchange({mpi::field(array.device_data())});
    const auto part_ways = [&] {
      for (int step = 0; step < world_size(); ++step)
        plan.exchange({mpi::field(odd_one_out() ? array.data() : array.device_data())});
    };
    if (uses(plan, mpi::Route::Kind::Ipc)) {
      EXPECT_TRUE(throws<Error>(part_ways, {"between host and device"}));
    } else {
      EXPECT_NO_THROW(part_ways());
    }
  }
}

TEST(Disagreement, APlanThatFailedOnOneRankFailsItsRebuildOnAll) {
  if (world_size() == 1) GTEST_SKIP();
  const std::vector<mpi::Index> first = {0};
  const mpi::SendsOnly lists = {1, {{rank_after(1), first}}};
  mpi::IndexPlan plan(MPI_COMM_WORLD, lists, {.timeout = std::chrono::milliseconds(10)});
  std::array<int, 2> values = {};
  if (world_rank() == 0) {
    EXPECT_TRUE(throws<Error>([&] { plan.exchange({mpi::field(values.data())}); }));
  }
  EXPECT_TRUE(throws<Error>([&] { plan.rebuild(lists); }, {"rank 0", "has failed"}));
}

}  // namespace
}  // namespace twinmem::test
