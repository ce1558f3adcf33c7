#include <gtest/gtest.h>

#include <thread>

#include "conformance/cells.hpp"

namespace twinmem::test {
namespace {

TEST(Graphs, RunNothingWhenMadeAndMoveFreshDataAtEachLaunch) {
  const OwnedStream stream, other;
  Cells input(1000), output(1000), lazy(1000, {.mirror = Mirror::Lazy});
  Bytes plain(10);
  int runs = 0;
  Graph graph(stream, [&] {
    input.to_device(stream);
    lazy.to_device(stream);
    const Temporary<std::uint8_t> scratch(1000, stream);
    launch({scratch.data(), input.device_data(), 1000, 2, 1}, stream);
    copy(output.device_data(), scratch.data(), 1000, stream);
    fill(output.device_data(), 5, 9, stream);
    to_host({region(output.data(), 500), region(&output[500], 500)}, stream);
    copy(plain.data(), output.data(), 10, stream);
    fill(plain.data(), 1, 8, stream);
    stream.enqueue([&] { ++runs; });
  });
  Stream().wait();
  EXPECT_EQ(runs, 0);
  const Traffic traffic;
  const std::array<Stream, 3> streams = {stream, other, {}};
  for (std::uint8_t i = 0; i < 30; ++i) {
    std::ranges::fill(input, i);
    graph.launch(streams.at(i % 3));
    if (i % 3 != 2) streams.at(i % 3).wait();
    const auto value = static_cast<std::uint8_t>((2 * i) + 1);
    EXPECT_EQ(output[999], value);
    EXPECT_EQ(plain, (Bytes{8, 9, 9, 9, 9, value, value, value, value, value}));
  }
  EXPECT_EQ(runs, 30);
  EXPECT_EQ(traffic.down(), discrete() ? 30000U : 0U);
}

TEST(Graphs, OwnTheBlocksThatComeAndGoInside) {
  if (!discrete()) GTEST_SKIP();
  const OwnedStream stream;
  Cells result(100, {.kind = AllocKind::Device});
  const std::size_t before = manager().debug_count();
  {
    Graph graph(stream, [&] {
      for (int step = 0; step < 10; ++step) {
        const Temporary<std::uint8_t> scratch(100, stream);
        device_set(scratch.data(), 100, 7, stream);
        copy(result.data(), scratch.data(), 100, stream);
      }
      Cells array(100, {.kind = AllocKind::Device});
      device_set(array.data(), 100, 7, stream);
    });
    EXPECT_EQ(manager().debug_count(), before);
    manager().trim();
    std::vector<Temporary<std::uint8_t>> later;
    for (int i = 0; i < 8; ++i) device_set(later.emplace_back(100, stream).data(), 100, 1, stream);
    graph.launch(stream);
    EXPECT_EQ(peek(result.data(), 100), Bytes(100, 7));
    for (const auto& block : later) EXPECT_EQ(peek(block.data(), 100), Bytes(100, 1));
  }
  EXPECT_EQ(manager().debug_count(), before);
}

TEST(Graphs, MayEndBeforeTheirLaunchesDo) {
  const OwnedStream stream;
  const auto runs = std::make_shared<std::atomic<int>>(0);
  Cells result(mib, {.kind = AllocKind::Device});
  stall(stream);
  Graph(stream, [&] {
    const Temporary<std::uint8_t> scratch(mib, stream);
    device_set(scratch.data(), mib, 7, stream);
    stream.enqueue([runs] { ++*runs; });
    copy(result.data(), scratch.data(), mib, stream);
  }).launch(stream);
  manager().trim();
  EXPECT_TRUE(peek(result.data(), mib) == Bytes(mib, 7));
  EXPECT_EQ(*runs, 1);
  Stream().wait();
  EXPECT_EQ(runs.use_count(), 1);
}

TEST(Graphs, KeepTheBooksOfTrackedBlocks) {
  const OwnedStream stream;
  Cells from(100), to(100, {.mirror = Mirror::Evictable});
  std::uint8_t* const target = on_device(to, Access::Write, stream).data();
  Graph graph(stream, [&] { copy(target, from.device_data(), 100, stream); });
  for (std::uint8_t i = 1; i < 4; ++i) {
    std::ranges::fill(on_host(from, Access::Write), i);
    stall(stream, 2000);
    graph.launch(stream);
    EXPECT_EQ(on_host(to, Access::Read)[99], i);
  }
}

TEST(Graphs, HoldEvictableMirrorsInPlace) {
  if (!discrete()) GTEST_SKIP();
  with_config({.device_budget = 8 * mib}, [] {
    const OwnedStream stream;
    Cells held(6 * mib, {.mirror = Mirror::Evictable});
    const auto crowd = [] { Cells(6 * mib, {.kind = AllocKind::Device}); };
    Graph graph(stream, [&] { held.to_device(stream); });
    graph.launch(stream);
    EXPECT_TRUE(throws<OutOfMemory>(crowd));
    graph = {};
    EXPECT_NO_THROW(crowd());
  });
}

// With a stack of its own for locals, AddressSanitizer reports this mistake itself.
[[gnu::noinline, gnu::no_sanitize_address]] void copy_with_local(std::uint8_t* outside, bool from_local,
                                                                 Stream stream) {
  std::uint8_t local = 7;
  from_local ? copy(outside, &local, 1, stream) : copy(&local, outside, 1, stream);
}

TEST(Graphs, RefuseHostCopiesWithLocalVariablesOfTheirWork) {
  if (!discrete()) GTEST_SKIP() << "on cpu, the work is called at each launch";
  const OwnedStream stream;
  std::uint8_t outside = 0;
  for (const bool from_local : {false, true}) {
    const auto work = [&] { copy_with_local(&outside, from_local, stream); };
    EXPECT_TRUE(throws<Error>([&] { Graph(stream, work); }, {"copy", "local variable"}));
  }
  Graph(stream, [&] { fill(&outside, 1, 3, stream); }).launch(stream);
  stream.wait();
  EXPECT_EQ(outside, 3);
}

TEST(Graphs, KeepAClosureWhoseVariableTheyCopy) {
  const OwnedStream stream;
  Cells cells(1);
  const auto value = std::make_shared<std::uint8_t>(42);
  Graph graph(stream, [&, value] { copy(cells.data(), value.get(), 1, stream); });
  EXPECT_EQ(value.use_count(), 2);
  graph.launch(stream);
  stream.wait();
  EXPECT_EQ(cells[0], 42);
  graph = Graph(stream, [&, value] { fill(cells.data(), 1, *value, stream); });
  EXPECT_EQ(value.use_count(), discrete() ? 1 : 2);
}

TEST(Graphs, RefuseAnAddressThatHasPassedToAnotherBlock) {
  const OwnedStream stream;
  for (const bool launched_before : {false, true}) {
    auto* const cells = manager().allocate<std::uint8_t>(100, {.kind = AllocKind::Device});
    Graph graph(stream, [&] {
      const Temporary<std::uint8_t> scratch(200, stream);
      fill(scratch.data(), 200, 1, stream);
      copy(cells, scratch.data(), 100, stream);
    });
    const Temporary<std::uint8_t> unrelated(200, stream);
    for (int i = 0; launched_before && i < 3; ++i) graph.launch(stream);
    manager().release(cells);
    manager().trim();
    EXPECT_TRUE(throws<InvalidPointer>([&] { graph.launch(stream); }, {"released"}));
    Cells successor(100, {.kind = AllocKind::Device});
    device_set(successor.data(), 100, 9, stream);
    EXPECT_TRUE(throws<InvalidPointer>([&] { graph.launch(stream); }, {"released"}));
    EXPECT_EQ(peek(successor.data(), 100), Bytes(100, 9));
  }
}

TEST(Graphs, RefuseToLaunchOnceAGroupsObjectHasGone) {
  const OwnedStream stream;
  for (const bool launched_before : {false, true}) {
    Group group({.kind = AllocKind::Device});
    auto* const used = group.allocate<std::uint8_t>(100);
    auto* const unused = group.allocate<std::uint8_t>(100);
    auto* const kept = group.allocate<std::uint8_t>(100);
    Graph outdated(stream, [&] { fill(used, 100, 1, stream); });
    Graph valid(stream, [&] { fill(kept, 100, 2, stream); });
    group.release(unused);
    if (launched_before) outdated.launch(stream);
    group.release(used);
    EXPECT_TRUE(throws<InvalidPointer>([&] { outdated.launch(stream); }, {"released"}));
    valid.launch(stream);
    EXPECT_EQ(peek(kept, 100), Bytes(100, 2));
  }
}

TEST(Graphs, RefuseToLaunchOnceABlockHasMoved) {
  if (!discrete()) GTEST_SKIP();
  const OwnedStream stream;
  Cells synced(100, {.label = "synced"}), filled(100, {.kind = AllocKind::Device, .label = "filled"}),
      escaped;
  Graph syncing(stream, [&] { synced.to_device(stream); });
  Graph filling(stream, [&] { fill(filled.data(), 100, 1, stream); });
  Graph making(stream, [&] { escaped = Cells(100, {.label = "escaped"}); });
  making.launch(stream);
  synced.resize(200);
  filled.reset();
  escaped.reset();
  const Cells successor(100, {.kind = AllocKind::Device});
  EXPECT_TRUE(throws<InvalidPointer>([&] { syncing.launch(stream); }, {"'synced'", "resized"}));
  EXPECT_TRUE(throws<InvalidPointer>([&] { filling.launch(stream); }, {"'filled'", "released"}));
  EXPECT_TRUE(throws<InvalidPointer>([&] { making.launch(stream); }, {"'escaped'"}));
}

TEST(Graphs, RefuseWhatTheyCannotReplayAndLeaveTheCaptureValid) {
  if (!discrete()) GTEST_SKIP();
  const OwnedStream stream, other;
  Cells pinned(100), pageable(100, {.kind = AllocKind::HostAligned});
  Event outside;
  outside.record(other);
  Graph inner(stream, [] {});
  const std::vector<std::function<void()>> calls = {
      [&] { pinned.to_device(); },
      [&] { pinned.to_host(other); },
      [&] { pageable.to_device(stream); },
      [&] { copy(pinned.device_data(), pageable.data(), 100, stream); },
      [&] { fill(pinned.device_data(), 100, 1); },
      [&] { on_host(pinned, Access::Read); },
      [&] { static_cast<void>(on_device(pinned, Access::Read, stream)); },
      [&] { mark_modified(pinned, Side::Host); },
      [&] { pinned.prefetch(Side::Device, stream); },
      [&] { pinned.resize(200); },
      [&] { stream.wait(); },
      [&] { Stream().wait(); },
      [&] { other.enqueue([] {}); },
      [&] { outside.wait(); },
      [&] { outside.order(other); },
      [&] { Arena(100); },
      [&] { inner.launch(stream); },
      [&] { Graph(other, [] {}); }};
  Graph graph(stream, [&] {
    for (const auto& call : calls)
      EXPECT_TRUE(throws<Error>(call, {"cannot be captured"})) << "call " << &call - calls.data();
    fill(pinned.device_data(), 100, 6, stream);
  });
  graph.launch(stream);
  EXPECT_EQ(peek(pinned.device_data(), 100), Bytes(100, 6));
}

TEST(Graphs, ThatFailLeaveTheStreamAsItWas) {
  if (!discrete()) GTEST_SKIP();
  const OwnedStream stream;
  Cells cells(100, {.label = "outsider"});
  device_set(cells.device_data(), 100, 1, stream);
  const std::size_t before = manager().debug_count();
  const auto failing = [&] {
    const Temporary<int> scratch(10, stream);
    fill(cells.device_data(), 100, 2, stream);
    throw std::range_error("the user's own");
  };
  EXPECT_TRUE(throws<std::range_error>([&] { Graph(stream, failing); }, {"the user's own"}));
  EXPECT_EQ(manager().debug_count(), before);
  EXPECT_EQ(peek(cells.device_data(), 100), Bytes(100, 1));
  EXPECT_TRUE(throws<Error>([&] { Graph(stream, [&] { cells.reset(); }); }, {"releases 'outsider'"}));
  EXPECT_TRUE(throws<Error>([] { Graph({}, [] {}); }, {"needs a stream"}));
  const Stream legacy(reinterpret_cast<CUstream_st*>(1));  // NOLINT(performance-no-int-to-ptr)
  EXPECT_TRUE(throws<Error>([&] { Graph(legacy, [] {}); }, {"legacy default stream", "OwnedStream"}));
  EXPECT_TRUE(throws<Error>([&] { Graph(stream, {}); }, {"empty function"}));
  EXPECT_TRUE(throws<Error>([&] { Graph().launch(stream); }, {"empty"}));
}

TEST(Graphs, AreRecordedWhileOtherThreadsAllocateSyncAndWait) {
  std::atomic<bool> stop = false;
  const std::jthread busy([&] {
    const OwnedStream own;
    for (std::uint8_t i = 0; !stop; ++i) {
      Cells cells(100);
      device_set(cells.device_data(), 100, i, own);
      cells.to_host();
      EXPECT_EQ(cells[99], i);
      if (i % 16 == 0) manager().trim();
    }
  });
  const OwnedStream stream;
  Cells cells(100, {.kind = AllocKind::Device});
  for (std::uint8_t i = 0; i < 100; ++i) {
    EXPECT_NO_THROW(Graph(stream, [&] {
                      std::this_thread::sleep_for(std::chrono::microseconds(100));
                      fill(cells.data(), 100, i, stream);
                    }).launch(stream));
  }
  stop = true;
  EXPECT_EQ(peek(cells.data(), 100), Bytes(100, 99));
}

}  // namespace
}  // namespace twinmem::test
