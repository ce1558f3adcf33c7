// Bound exchanges that go well. The random grids and the index plans' tests cover their layouts and
// operations.
#include <chrono>
#include <ctime>
#include <thread>

#include "mpi/relay.hpp"

namespace twinmem::test {
namespace {

TEST(Bound, GhostsAreFreshInEveryRound) {
  on_each_transport([](Transport transport) {
    for (const std::size_t width : {std::size_t{5}, 300 * kib}) {
      Relay relay({.transport = transport}, width);
      mpi::BoundExchange halo = relay.bind();
      const OwnedStream stream;
      for (int step = 0; step < 9; ++step) {
        if (step % world_size() == world_rank()) stall(stream, 500);
        relay.compute(stream);
        halo.enqueue(stream);
      }
      EXPECT_TRUE(relay.is_after(9));
      halo.check();
    }
  });
}

TEST(Bound, FieldsMayLieOnEitherSideOnEachRank) {
  on_each_transport([](Transport transport) {
    for (const int every : {1, 2}) {
      Relay relay({.transport = transport}, 5,
                  {.kind = world_rank() % every == 0 ? AllocKind::HostOnly : AllocKind::Device});
      mpi::BoundExchange halo = relay.bind();
      const OwnedStream stream;
      for (int step = 0; step < 5; ++step) {
        relay.compute(stream);
        halo.enqueue(stream);
      }
      EXPECT_TRUE(relay.is_after(5));
    }
  });
}

TEST(Bound, EachCallMayTakeAnyStreamOrNone) {
  on_each_transport([](Transport transport) {
    Relay relay({.transport = transport});
    mpi::BoundExchange halo = relay.bind();
    const std::array<OwnedStream, 2> owned;
    const std::array<Stream, 4> streams = {owned[0], owned[1], Stream(), Stream(Stream(owned[0]).native())};
    Stream last = streams[0];
    int steps = 0;
    for (const Stream& finish : streams) {
      for (const Stream& next : streams) {
        if (last.native() != nullptr) stall(last, 300);
        relay.compute(last);
        halo.start(last);
        halo.finish(finish);
        // Nothing but the exchange itself orders this round after that one.
        halo.enqueue(next);
        last = next;
        ++steps;
      }
    }
    EXPECT_TRUE(relay.is_after(steps));
  });
}

TEST(Bound, SeveralAndPlainOnesAreInFlightTogether) {
  on_each_transport([](Transport transport) {
    std::array relays = {Relay({.transport = transport}), Relay({.transport = transport}, 70),
                         Relay({.transport = transport}, 9)};
    mpi::HaloPlan& plan = relays[0].plan;
    std::array halos = {plan.bind({relays[0].field()}), plan.bind({relays[1].field()})};
    const OwnedStream stream;
    const auto first = static_cast<std::size_t>(world_rank() % 2);
    for (int step = 0; step < 5; ++step) {
      for (const Relay& relay : relays) relay.compute(stream);
      halos[0].start(stream);
      mpi::Exchange plain = plan.begin({relays[2].field()}, {.stream = stream});
      halos[1].start(stream);
      halos.at(first).finish(stream);
      plain.end();
      halos.at(1 - first).finish(stream);
    }
    for (const Relay& relay : relays) EXPECT_TRUE(relay.is_after(5));
  });
}

TEST(Bound, BlocksOnlyWhereItMustAndSaysWhatToChange) {
  int level = 0;
  MPI_Query_thread(&level);
  Relay relay({.transport = Transport::Staged});
  mpi::BoundExchange halo = relay.bind();
  EXPECT_EQ(binding_blocks(relay.plan), !discrete() || level < MPI_THREAD_MULTIPLE);
  if (!discrete()) return;
  const OwnedStream stream;
  if (binding_blocks(relay.plan)) {
    EXPECT_TRUE(mentions(relay.plan.explain(), {"MPI_THREAD_MULTIPLE"}));
    EXPECT_TRUE(throws<Error>([&] { const Graph graph(stream, [&] { halo.enqueue(stream); }); },
                              {"captured", "MPI_THREAD_MULTIPLE"}));
  }
  relay.compute(stream);
  halo.enqueue(stream);
  EXPECT_TRUE(relay.is_after(1));

  Relay near({.transport = Transport::Auto});
  halo = near.bind();
  const bool all_near = std::getenv("TEST_TWO_HOSTS") == nullptr;
  EXPECT_EQ(binding_blocks(near.plan), !all_near && level < MPI_THREAD_MULTIPLE);
}

TEST(Bound, NeverStopsTheHost) {
  on_each_transport([](Transport transport) {
    Relay relay({.transport = transport});
    mpi::BoundExchange halo = relay.bind();
    if (binding_blocks(relay.plan)) GTEST_SKIP() << "bound exchanges block here";
    const OwnedStream stream;
    relay.compute(stream);  // a kernel's first launch may block
    halo.enqueue(stream);
    Barrier barrier(stream);
    for (int step = 1; step < 6; ++step) {
      relay.compute(stream);
      halo.start(stream);
      halo.finish(stream);
      halo.check();
    }
    EXPECT_TRUE(barrier.lift());
    EXPECT_TRUE(relay.is_after(6));
  });
}

TEST(Bound, NeedsNothingMoreFromTheHost) {
  on_each_transport([](Transport transport) {
    Relay relay({.transport = transport}, 100 * kib);
    mpi::BoundExchange halo = relay.bind();
    if (binding_blocks(relay.plan)) GTEST_SKIP() << "bound exchanges block here";
    const OwnedStream stream;
    for (int step = 0; step < 4; ++step) {
      relay.compute(stream);
      halo.start(stream);
      if (step < 3 || world_rank() == 0) halo.finish(stream);
    }
    if (world_rank() == 0) {
      EXPECT_TRUE(relay.is_after(4));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() != 0) halo.finish(stream);
    EXPECT_TRUE(relay.is_after(4));
  });
}

TEST(Bound, AGraphReplaysItWithNewData) {
  on_each_transport([](Transport transport) {
    Relay relay({.transport = transport});
    mpi::BoundExchange halo = relay.bind();
    if (discrete() && binding_blocks(relay.plan)) GTEST_SKIP() << "bound exchanges block here";
    const std::array<OwnedStream, 2> streams;
    const auto step = [&] {
      relay.compute(streams[0]);
      halo.enqueue(streams[0]);
    };
    Graph graph(streams[0], step);
    EXPECT_TRUE(relay.is_after(0));
    const int launches = world_size() > 3 ? 5 : 100;
    for (int i = 0; i < launches; ++i) graph.launch(streams.at(static_cast<std::size_t>(i / 2 % 2)));
    graph.launch(streams[0]);
    step();
    graph.launch(streams[1]);
    EXPECT_TRUE(relay.is_after(launches + 3));
    halo.check();
  });
}

TEST(Bound, AGraphMayHoldTheEndOfOneRoundAndTheStartOfTheNext) {
  on_each_transport([](Transport transport) {
    Relay relay({.transport = transport});
    mpi::BoundExchange halo = relay.bind();
    if (discrete() && binding_blocks(relay.plan)) GTEST_SKIP() << "bound exchanges block here";
    const OwnedStream stream;
    Graph graph(stream, [&] {
      halo.finish(stream);
      relay.compute(stream);
      halo.start(stream);
    });
    EXPECT_TRUE(throws<Error>([&] { graph.launch(stream); }, {"no start"}));
    halo.start(stream);
    for (int i = 0; i < 3; ++i) graph.launch(stream);
    halo.finish(stream);
    EXPECT_TRUE(relay.is_after(3));
  });
}

TEST(Bound, KeepsATrackedBlocksBooks) {
  mpi::HaloPlan plan(ring(), {.cells = {1, 1, 1}, .ghost = {1, 0, 0}});
  Array<int> row(3);
  mpi::BoundExchange halo = plan.bind({mpi::field(row.device_data())});
  const OwnedStream stream;
  std::optional<Graph> graph;
  if (!binding_blocks(plan)) graph.emplace(stream, [&] { halo.enqueue(stream); });
  for (int step = 0; step < 4; ++step) {
    std::ranges::fill(on_host(row, Access::Write), step + world_rank());
    graph&& step % 2 == 1 ? graph->launch(stream) : halo.enqueue(stream);
    EXPECT_TRUE(
        std::ranges::equal(on_host(row, Access::Read),
                           std::array{step + rank_after(-1), step + world_rank(), step + rank_after(1)}));
  }
}

TEST(Bound, QueuedWorkOutlivesIt) {
  const Warnings warnings;
  on_each_transport([](Transport transport) {
    Relay relay({.transport = transport});
    const OwnedStream stream;
    {
      mpi::BoundExchange halo = relay.bind();
      stall(stream);
      for (int step = 0; step < 3; ++step) {
        relay.compute(stream);
        halo.enqueue(stream);
      }
    }
    EXPECT_TRUE(relay.is_after(3));
  });
  EXPECT_TRUE(warnings.lines().empty());
}

TEST(Bound, BindingAgainAndAgainTakesNoMoreMemory) {
  on_each_transport([](Transport transport) {
    if (world_size() > 3) return;
    Relay relay({.transport = transport}, mib);
    const OwnedStream stream;
    const int communicators = live_communicators();
    manager().trim();
    const std::size_t before = manager().stats().reserved_bytes;
    for (int i = 0; i < 30; ++i) {
      relay.bind().enqueue(stream);
      stream.wait();  // an exchange keeps its buffers until its queued work has run
    }
    manager().trim();
    EXPECT_LE(manager().stats().reserved_bytes, before + (32 * mib));
    EXPECT_LE(live_communicators(), communicators + 6);
  });
}

TEST(Bound, ItsThreadSleepsWhileNothingIsQueued) {
  Relay relay({.transport = Transport::Staged});
  mpi::BoundExchange halo = relay.bind();
  halo.enqueue({});
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);
}

/// It runs on a simulated device of 64 MiB.
TEST(FullDevice, ABoundFieldIsNotEvicted) {
  mpi::HaloPlan plan(ring(), {.cells = {1, 1, 1}, .ghost = {1, 0, 0}});
  Array<int> row(3, {.mirror = Mirror::Evictable});
  std::ranges::fill(on_host(row, Access::Write), world_rank());
  const OwnedStream stream;
  mpi::BoundExchange halo = plan.bind({mpi::field(on_device(row, Access::ReadWrite, stream).data())});
  const std::size_t evictions = manager().stats().evictions;
  std::vector<Array<char>> tiles;
  for (int i = 0; i < 100; ++i)
    static_cast<void>(
        on_device(tiles.emplace_back(mib, AllocOptions{.mirror = Mirror::Evictable}), Access::Write, stream));
  EXPECT_GT(manager().stats().evictions, evictions);
  halo.enqueue(stream);
  EXPECT_EQ(on_host(row, Access::Read)[0], rank_after(-1));
}

}  // namespace
}  // namespace twinmem::test
