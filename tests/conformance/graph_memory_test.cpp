// The memory of the blocks that are allocated and released inside a graph.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

std::size_t reserved_after_trim() {
  manager().trim();
  return manager().stats().reserved_bytes;
}

/// What a graph of `work` keeps from the driver.
std::size_t held_by_graph(Stream stream, const std::function<void()>& work) {
  const std::size_t before = reserved_after_trim();
  std::size_t held = 0;
  {
    Graph graph(stream, work);
    graph.launch(stream);
    held = reserved_after_trim() - before;
  }
  EXPECT_EQ(reserved_after_trim(), before);
  return held;
}

void use_a_temporary(std::size_t bytes, Stream stream, std::string_view label = {}) {
  const Temporary<std::uint8_t> scratch(bytes, stream, label);
  fill(scratch.data() + bytes - 1, 1, 1, stream);
}

TEST(TemporariesOutsideAGraph, ReuseOneBlockWhileThatGraphAwaitsItsFirstLaunch) {
  const OwnedStream stream;
  const Graph graph(stream, [] {});
  std::set<const void*> addresses;
  for (int i = 0; i < 50; ++i) addresses.insert(Temporary<std::uint8_t>(64 * kib, stream).data());
  EXPECT_EQ(addresses.size(), 1U);
}

TEST(GraphTemporaries, OfAnySizeAndLabelShareMemory) {
  const OwnedStream stream;
  std::mt19937 random(1);  // NOLINT(cert-msc*)
  const std::vector<std::function<std::size_t(std::size_t)>> sizes = {
      [](std::size_t i) { return (i + 1) * 80 * kib; }, [](std::size_t i) { return (100 - i) * 80 * kib; },
      [&](std::size_t) { return 1 + (random() % (8 * mib)); }, [](std::size_t i) { return (i + 1) * 300; }};
  for (const auto& size : sizes) {
    const auto sweep = [&] {
      for (std::size_t i = 0; i < 100; ++i) use_a_temporary(size(i), stream, std::to_string(i));
    };
    EXPECT_LE(held_by_graph(stream, sweep), 32 * mib) << "sizes " << &size - sizes.data();
  }
}

TEST(GraphTemporaries, ThatNameNoStreamOrANamedPoolShareMemoryToo) {
  const OwnedStream stream, side;
  PoolAllocator pool({.label = "named"});
  for (const bool forks : {false, true}) {
    for (PoolAllocator* const from : {&pool, static_cast<PoolAllocator*>(nullptr)}) {
      const auto sweep = [&] {
        Event event;
        event.record(stream);
        if (forks) event.order(side);
        for (std::size_t i = 0; i < 100; ++i) {
          Array<std::uint8_t> cells(mib + i, {.kind = AllocKind::Device, .pool = from});
          fill(cells.data(), 1, 1, forks && i % 2 == 0 ? side : stream);
        }
        event.record(forks ? side : stream);
        event.order(stream);
      };
      EXPECT_LE(held_by_graph(stream, sweep), 24 * mib);
    }
  }
}

TEST(GraphTemporaries, ThatAreSmallReuseRangesThatHaveMerged) {
  const OwnedStream stream;
  const auto sweep = [&] {
    for (int round = 0; round < 10; ++round) {
      std::vector<Temporary<char>> parts;
      while (parts.size() < 100) parts.emplace_back(40 * kib, stream);
    }
  };
  EXPECT_LE(held_by_graph(stream, sweep), 12 * mib);
}

TEST(GraphTemporaries, UseTheMemoryOfAWarmUpStep) {
  if (!discrete()) GTEST_SKIP();
  with_config({.device_budget = 64 * mib}, [] {
    const OwnedStream stream;
    const std::vector<std::function<void()>> steps = {
        [&] { use_a_temporary(40 * mib, stream); },
        [&] { use_a_temporary(40 * mib, stream.native()); },
        [&] {
          for (const std::size_t size : {30U, 40U}) use_a_temporary(size * mib, stream);
        },
        [&] {
          for (const std::size_t size : {30U, 50U, 20U}) use_a_temporary(size * mib, stream);
        },
        [&] {
          for (std::size_t size = 1; size < 50; ++size) use_a_temporary(size * mib, stream);
        },
        [&] {
          use_a_temporary(48 * mib, stream);
          std::vector<Temporary<char>> parts;
          while (parts.size() < 12) parts.emplace_back(4 * mib, stream);
        },
        [&] {
          for (int i = 0; i < 3; ++i) Array<char>(40 * mib, {.kind = AllocKind::Device}).reset();
        }};
    for (const auto& step : steps) {
      step();
      EXPECT_NO_THROW(Graph(stream, step).launch(stream)) << "step " << &step - steps.data();
      step();
    }
  });
}

TEST(GraphTemporaries, AreNotTakenTwiceAfterAWarmUpStep) {
  const OwnedStream stream;
  const auto step = [&] { use_a_temporary(40 * mib, stream); };
  manager().trim();
  stall(stream);
  step();
  const std::size_t direct = manager().stats().reserved_bytes;
  const Graph graph(stream, step);
  EXPECT_EQ(manager().stats().reserved_bytes, direct);
}

TEST(GraphTemporaries, OfStreamsThatRunSideBySideDoNotOverlap) {
  if (!discrete()) GTEST_SKIP();
  const OwnedStream stream;
  std::vector<const char*> addresses;
  const Graph graph(stream, [&] {
    Event forked, joined;
    forked.record(stream);
    for (int branch = 0; branch < 2; ++branch) {
      const OwnedStream side;  // the second gets the handle of the first
      forked.order(side);
      addresses.push_back(Temporary<char>(mib, side).data());
      joined.record(side);
      joined.order(stream);
    }
  });
  EXPECT_NE(addresses[0], addresses[1]);
}

TEST(GraphTemporaries, ThatCannotShareMemoryAreRefusedOnceTheyAddUp) {
  if (!discrete()) GTEST_SKIP();
  const OwnedStream stream;
  const auto mirrored = [&](int count) {
    for (int i = 0; i < count; ++i) Array<char>(4 * mib).to_device(stream);
  };
  EXPECT_GT(held_by_graph(stream, [&] { mirrored(2); }), 0U);
  const std::size_t before = reserved_after_trim();
  EXPECT_TRUE(throws<Error>([&] { Graph(stream, [&] { mirrored(20); }); }, {"80 MiB", "4 MiB", "Temporary"}));
  EXPECT_EQ(reserved_after_trim(), before);
}

TEST(GraphTemporaries, NeverOverwriteABlockThatOutlivesTheWork) {
  if (!discrete() || !config().pool) GTEST_SKIP() << "no memory is shared";
  const OwnedStream stream;
  Array<std::uint8_t> table;
  const auto make_table = [&] {
    table = Array<std::uint8_t>(mib, {.kind = AllocKind::Device, .label = "table", .stream = stream});
  };
  const auto use_temporary = [&] { fill(Temporary<std::uint8_t>(mib, stream).data(), mib, 7, stream); };
  Graph graph(stream, [&] {
    make_table();
    use_temporary();
  });
  fill(table.data(), mib, 1);
  graph.launch(stream);
  EXPECT_TRUE(peek(table.data(), mib) == Bytes(mib, 1));

  table.reset();
  const auto table_last = [&] {
    use_temporary();
    make_table();
  };
  EXPECT_TRUE(throws<Error>([&] { Graph(stream, table_last); }, {"'table'", "before making the graph"}));
}

TEST(GraphTemporaries, KeepWhatTheHostWroteWhileTheGraphWasMade) {
  const OwnedStream stream;
  Array<std::uint8_t> results(3);
  Graph graph(stream, [&] {
    for (std::uint8_t i = 0; i < 3; ++i) {
      Array<std::uint8_t> constant(1);
      constant[0] = i;
      constant.to_device(stream);
      copy(results.device_data() + i, constant.device_data(), 1, stream);
    }
  });
  manager().trim();
  Array<std::uint8_t> later(1);
  later[0] = 9;
  graph.launch(stream);
  EXPECT_EQ(peek(results.device_data(), 3), (Bytes{0, 1, 2}));
}

TEST(Eviction, CallsTheDriverNoMoreBesideOtherPools) {
  if (!discrete()) GTEST_SKIP();
  with_config({.device_budget = 16 * mib}, [] {
    const OwnedStream stream;
    std::vector<Array<char>> tiles;
    while (tiles.size() < 6) tiles.emplace_back(4 * mib, AllocOptions{.mirror = Mirror::Evictable});
    const auto driver_calls_in_a_sweep = [&] {
      for (Array<char>& tile : tiles) static_cast<void>(on_device(tile, Access::Read, stream));
      const std::size_t before = manager().stats().upstream_allocations;
      for (Array<char>& tile : tiles) static_cast<void>(on_device(tile, Access::Read, stream));
      return manager().stats().upstream_allocations - before;
    };
    const std::size_t alone = driver_calls_in_a_sweep();
    PoolAllocator pool({.label = "other"});
    EXPECT_LE(driver_calls_in_a_sweep(), alone);
    const Array<char> live(100, {.kind = AllocKind::Device, .pool = &pool});
    EXPECT_LE(driver_calls_in_a_sweep(), alone);
  });
}

}  // namespace
}  // namespace twinmem::test
