// Bound exchanges that go wrong. Each failure must be an error with a name, and leave no stream waiting.
#include <chrono>
#include <optional>

#include "mpi/relay.hpp"

namespace twinmem::test {
namespace {

bool is_last_rank() { return world_rank() == world_size() - 1; }
std::string last_rank() { return "rank " + std::to_string(world_size() - 1); }

/// Enough rounds for a failure to go round the ring. It surfaces in a call, or in the wait.
void run_until_it_fails(mpi::BoundExchange& halo, Stream stream) {
  for (int round = 0; round < world_size(); ++round) halo.enqueue(stream);
  stream.wait();
}

TEST(BoundFailures, RanksThatDifferAllGetTheDifference) {
  if (world_size() == 1) GTEST_SKIP();
  mpi::HaloPlan plan(ring(), {.cells = {2, 1, 1}, .ghost = {2, 0, 0}});
  Array<int> row(12, {.kind = AllocKind::Device});
  const mpi::Field ints = mpi::field(row.data());
  const auto refuses = [&](const std::vector<mpi::Field>& odd, const mpi::ExchangeOptions& options,
                           std::string_view cause) {
    return throws<Error>(
        [&] { static_cast<void>(is_last_rank() ? plan.bind(odd, options) : plan.bind({ints})); },
        {"bind", cause});
  };
  EXPECT_TRUE(refuses({ints}, {.depth = 1}, "depth 1"));
  EXPECT_TRUE(refuses({ints}, {.operation = mpi::Operation::ReverseMax}, "ReverseMax"));
  EXPECT_TRUE(refuses({ints, ints}, {}, "2 field(s)"));
  EXPECT_TRUE(refuses({mpi::field(reinterpret_cast<float*>(row.data()))}, {}, "float"));
  EXPECT_TRUE(refuses({ints}, {.depth = 3}, last_rank()));
  EXPECT_TRUE(throws<InvalidPointer>(
      [&] { static_cast<void>(plan.bind({mpi::field(row.data() + (is_last_rank() ? 9 : 0))})); },
      {last_rank()}));
  plan.bind({ints}).enqueue({});
  plan.self_test();
}

TEST(BoundFailures, ACallOutOfTurnIsRefusedAndNothingIsLost) {
  Relay relay({});
  mpi::BoundExchange halo = relay.bind();
  const OwnedStream stream;
  EXPECT_TRUE(throws<Error>([&] { halo.finish(stream); }, {"finish", "no start"}));
  relay.compute(stream);
  halo.start(stream);
  EXPECT_TRUE(throws<Error>([&] { halo.start(stream); }, {"before its finish"}));
  EXPECT_TRUE(throws<Error>([&] { halo.enqueue(stream); }, {"before its finish"}));
  halo.finish(stream);
  EXPECT_TRUE(relay.is_after(1));
  halo.check();
  EXPECT_TRUE(throws<Error>([&] { mpi::BoundExchange().start(stream); }, {"empty"}));
}

TEST(BoundFailures, APeerThatNeverStartsIsNamedAfterTheTimeout) {
  if (world_size() == 1) GTEST_SKIP();
  on_each_transport([](Transport transport) {
    // Only one rank has a timeout, so that the first cause is known.
    mpi::PlanOptions options = {.transport = transport};
    if (world_rank() == 0) options.timeout = std::chrono::seconds(1);
    Relay relay(options);
    mpi::BoundExchange halo = relay.bind();
    const OwnedStream stream;
    if (!is_last_rank()) {
      const auto run = [&] { run_until_it_fails(halo, stream); };
      if (world_rank() == 0) {
        EXPECT_TRUE(throws<Error>(run, {last_rank(), "did not answer"}));
        EXPECT_TRUE(throws<Error>([&] { halo.start(stream); }, {last_rank()}));
        EXPECT_TRUE(throws<Error>([&] { halo.check(); }, {last_rank()}));
      } else if (!binding_blocks(relay.plan)) {
        EXPECT_TRUE(throws<Error>(run, {last_rank()}));
      } else {
        halo.start(stream);  // a call that blocks heeds only the peers whose data it lacks
      }
    }
    MPI_Barrier(MPI_COMM_WORLD);
  });
}

TEST(BoundFailures, APeerThatIsDestroyedIsNamedWithNoTimeout) {
  if (world_size() == 1) GTEST_SKIP();
  on_each_transport([](Transport transport) {
    Relay relay({.transport = transport});
    std::optional<mpi::BoundExchange> halo = relay.bind();
    const OwnedStream stream;
    relay.compute(stream);
    halo->enqueue(stream);
    if (is_last_rank()) halo.reset();
    EXPECT_TRUE(relay.is_after(1));
    if (halo) halo->check();
    MPI_Barrier(MPI_COMM_WORLD);
    if (halo) {
      EXPECT_TRUE(throws<Error>([&] { run_until_it_fails(*halo, stream); }, {last_rank(), "destroyed"}));
    }
  });
}

TEST(BoundFailures, AFieldThatHasMovedIsRefusedAndThePeersHearOfIt) {
  on_each_transport([](Transport transport) {
    for (const bool resized : {false, true}) {
      Relay relay({.transport = transport}, 5, {.kind = AllocKind::Device, .label = "density"});
      mpi::BoundExchange halo = relay.bind();
      const OwnedStream stream;
      if (is_last_rank()) {
        std::optional<Graph> graph;
        if (!binding_blocks(relay.plan) && transport != Transport::Nccl)
          graph.emplace(stream, [&] { halo.enqueue(stream); });
        resized ? relay.row.resize(mib) : relay.row.reset();
        if (graph) {
          EXPECT_TRUE(throws<InvalidPointer>([&] { graph->launch(stream); }, {"density"}));
        }
        EXPECT_TRUE(
            throws<InvalidPointer>([&] { halo.enqueue(stream); }, {"density", "released or resized"}));
        EXPECT_TRUE(throws<InvalidPointer>([&] { halo.check(); }, {"density"}));
      } else {
        EXPECT_TRUE(throws<Error>([&] { run_until_it_fails(halo, stream); }, {last_rank(), "density"}));
      }
      MPI_Barrier(MPI_COMM_WORLD);
    }
  });
}

TEST(BoundFailures, ItEndsWithItsPlanButItsQueuedWorkDoesNot) {
  const std::array<mpi::Index, 1> first = {0};
  const mpi::SendsOnly lists = {1, {{rank_after(1), first}}};
  on_each_transport([&](Transport transport) {
    std::optional<mpi::IndexPlan> plan(std::in_place, MPI_COMM_WORLD, lists,
                                       mpi::PlanOptions{.transport = transport});
    const OwnedStream stream;
    for (const std::string_view end : {"rebuilt", "destroyed"}) {
      Array<int> values = on_the_device<int>({world_rank(), -1});
      mpi::BoundExchange halo = plan->bind({mpi::field(values.data())});
      stall(stream);
      halo.enqueue(stream);
      end == "rebuilt" ? plan->rebuild(lists) : plan.reset();
      EXPECT_TRUE(throws<Error>([&] { halo.enqueue(stream); }, {"plan", end}));
      EXPECT_EQ(values_of(values), (std::vector{world_rank(), rank_after(-1)}));
    }
  });
}

TEST(BoundFailures, AGraphIsRefusedOnceItsExchangeIsGone) {
  Relay relay({});
  std::optional<mpi::BoundExchange> halo = relay.bind();
  if (binding_blocks(relay.plan)) GTEST_SKIP();
  const OwnedStream stream;
  Graph graph(stream, [&] { halo->enqueue(stream); });
  EXPECT_TRUE(throws<Error>([&] { const Graph other(stream, [&] { halo->enqueue({}); }); }, {"no stream"}));
  halo.reset();
  EXPECT_TRUE(throws<Error>([&] { graph.launch(stream); }, {"destroyed"}));
}

TEST(BoundFailures, AFailedLaunchEndsItOnEveryRank) {
  if (!on_backend("sim")) GTEST_SKIP();
  on_each_transport([](Transport transport) {
    for (const sim::Call call : {sim::Call::Launch, sim::Call::Flag, sim::Call::Event}) {
      for (std::size_t after = 0; after < (world_size() > 3 ? 1U : 3U); ++after) {
        Relay relay({.transport = transport});
        mpi::BoundExchange halo = relay.bind();
        if (binding_blocks(relay.plan)) GTEST_SKIP() << "bound exchanges block here";
        const OwnedStream stream;
        int struck = 0;
        if (is_last_rank()) {
          sim::inject({call, after, 1});
          struck = throws<Error>([&] { halo.start(stream), halo.finish(stream); }, {"injected"}) ? 1 : 0;
          sim::inject({call, 0, 0});
        }
        MPI_Bcast(&struck, 1, MPI_INT, world_size() - 1, MPI_COMM_WORLD);
        if (struck != 0) {
          EXPECT_TRUE(throws<Error>([&] { run_until_it_fails(halo, stream); }, {"injected", last_rank()}));
        } else if (!is_last_rank()) {
          halo.enqueue(stream);
        }
        if (struck != 0) halo = {};  // or the wait would throw again
        stream.wait();
        MPI_Barrier(MPI_COMM_WORLD);
      }
    }
  });
}

TEST(BoundFailures, AGraphThatFailsToLaunchCanBeLaunchedAgain) {
  if (!on_backend("sim")) GTEST_SKIP();
  const Warnings warnings;
  on_each_transport([](Transport transport) {
    Relay relay({.transport = transport});
    mpi::BoundExchange halo = relay.bind();
    if (binding_blocks(relay.plan)) GTEST_SKIP() << "bound exchanges block here";
    const OwnedStream stream;
    Graph step(stream, [&] { relay.compute(stream), halo.enqueue(stream); });
    sim::inject({sim::Call::Launch});
    EXPECT_TRUE(throws<Error>([&] { step.launch(stream); }, {"injected"}));
    step.launch(stream);
    EXPECT_TRUE(relay.is_after(1));
    halo.check();
  });
  EXPECT_EQ(warnings.lines(), std::vector<std::string>());
}

/// It runs alone, on two ranks. Each waits for an exchange that the other never starts.
TEST(Shutdown, WithBoundWaits) {
  const Warnings warnings;
  std::array relays = {Relay({}), Relay({.transport = Transport::Staged})};
  std::array halos = {relays[0].bind(), relays[1].bind()};
  const OwnedStream stream;
  halos.at(static_cast<std::size_t>(world_rank())).enqueue(stream);
  MPI_Finalize();
  EXPECT_TRUE(throws<Error>([&] { stream.wait(); }, {"MPI_Finalize"}));
  EXPECT_TRUE(throws<Error>([&] { halos.at(static_cast<std::size_t>(world_rank())).check(); }, {"rank"}));
}

}  // namespace
}  // namespace twinmem::test
