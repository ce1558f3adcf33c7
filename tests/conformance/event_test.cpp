// Events, outside graphs and inside them.
#include <gtest/gtest.h>

#include <future>
#include <thread>

#include "conformance/cells.hpp"

namespace twinmem::test {
namespace {

TEST(Events, ThatWereNeverRecordedHavePassed) {
  const Event event;
  const OwnedStream stream;
  EXPECT_TRUE(event.done());
  event.wait();
  event.order(stream);
}

TEST(Events, AreWaitedForByTheHostAndByStreams) {
  const OwnedStream first, second;
  Cells cells(100, {.kind = AllocKind::Device});
  Event event;
  stall(first);
  device_set(cells.data(), 100, 3, first);
  event.record(first);
  event.order(second);
  add_one(cells.data(), 100, second);
  second.wait();
  EXPECT_EQ(peek(cells.data(), 100), Bytes(100, 4));

  for (const Stream recorded_on : {Stream(first), Stream()}) {
    const LateWork work(first);
    event.record(recorded_on);
    event.wait();
    EXPECT_TRUE(work.over());
    EXPECT_TRUE(event.done());
  }
}

TEST(Events, CanBePolledBehindWorkThatBlocks) {
  if (!discrete()) GTEST_SKIP();
  const OwnedStream stream;
  std::promise<void> gate;
  stream.enqueue([opened = gate.get_future().share()] { opened.wait_for(std::chrono::seconds(20)); });
  Event event;
  event.record(stream);
  for (int i = 0; i < (on_real_gpu() || on_backend("sim") ? 100 : 1); ++i) EXPECT_FALSE(event.done());
  gate.set_value();
  while (!event.done()) std::this_thread::yield();
}

TEST(Graphs, ForkAndJoinThroughEvents) {
  const OwnedStream stream, side;
  Cells cells(100, {.kind = AllocKind::Device});
  device_set(cells.data(), 100, 0, stream);
  Event forked, joined;
  Graph graph(stream, [&] {
    forked.record(stream);
    forked.order(side);
    fill(cells.data(), 10, 50, side);
    add_one(cells.data(), 100, side);
    joined.record(side);
    joined.order(stream);
  });
  graph.launch(stream);
  const LateWork work(stream);
  graph.launch(stream);
  joined.wait();
  EXPECT_TRUE(work.over());
  EXPECT_EQ(peek(cells.data() + 9, 2), (Bytes{51, 2}));
  if (!discrete()) return;
  const auto never_joined = [&] {
    forked.record(stream);
    forked.order(side);
    add_one(cells.data(), 100, side);
  };
  EXPECT_TRUE(throws<Error>([&] { Graph(stream, never_joined); }, {"not waited for"}));
  EXPECT_NO_THROW(side.wait());
}

TEST(Graphs, RecordTheirEventsAtTheEndOfALaunch) {
  const OwnedStream stream;
  Cells cells(100);
  Event first;
  Graph graph(stream, [&] {
    first.record(stream);
    stall(stream);
    device_set(cells.device_data(), 100, 5, stream);
    cells.to_host(stream);
  });
  cells[99] = 0;
  graph.launch(stream);
  first.wait();
  EXPECT_EQ(cells[99], 5);
}

TEST(Graphs, WaitAtEachLaunchForAnEventFromOutside) {
  for (const bool recorded_by_a_graph : {false, true}) {
    for (const bool recorded_before : {false, true}) {
      const OwnedStream uploads, steps;
      Cells input(100), output(100);
      Event ready;
      if (recorded_before) ready.record(uploads);
      const auto upload = [&] {
        stall(uploads, 2000);
        input.to_device(uploads);
        ready.record(uploads);
      };
      Graph first = recorded_by_a_graph ? Graph(uploads, upload) : Graph();
      Graph second(steps, [&] {
        ready.order(steps);
        copy(output.device_data(), input.device_data(), 100, steps);
        output.to_host(steps);
      });
      for (std::uint8_t value = 1; value < 4; ++value) {
        std::ranges::fill(input, value);
        recorded_by_a_graph ? first.launch(uploads) : upload();
        second.launch(steps);
        steps.wait();
        EXPECT_EQ(output[99], value);
      }
    }
  }
}

TEST(Graphs, WaitForTheEarlierRecordOfAnEventThatTheyRecordAgain) {
  const OwnedStream stream, other;
  Cells cells(100, {.kind = AllocKind::Device});
  Event turn;
  stall(other);
  device_set(cells.data(), 100, 5, other);
  turn.record(other);
  Graph graph(stream, [&] {
    turn.order(stream);
    add_one(cells.data(), 100, stream);
    turn.record(stream);
  });
  graph.launch(stream);
  turn.order(other);
  add_one(cells.data(), 100, other);
  other.wait();
  EXPECT_EQ(peek(cells.data(), 100), Bytes(100, 7));
}

TEST(Graphs, LeaveAnEventAsItWasUntilTheyAreLaunched) {
  const OwnedStream stream, other;
  const LateWork work(other);
  Event event;
  event.record(other);
  const Graph graph(stream, [&] { event.record(stream); });
  event.wait();
  EXPECT_TRUE(work.over());
}

TEST(Graphs, ShareNoRecordBetweenEventsOnceOneIsRecordedAgain) {
  const OwnedStream stream, idle;
  Event first, second;
  Graph graph(stream, [&] {
    first.record(stream);
    second.record(stream);
  });
  const LateWork work(stream);
  graph.launch(stream);
  first.record(idle);
  second.wait();
  EXPECT_TRUE(work.over());
}

TEST(Graphs, OutliveTheirEventsButRefuseOneThatWasReplaced) {
  if (!discrete()) GTEST_SKIP();
  const OwnedStream stream, other;
  auto gone = std::make_unique<Event>();
  Event replaced;
  Graph waiting(stream, [&] { gone->order(stream); });
  Graph outdated(stream, [&] { replaced.order(stream); });
  const LateWork work(other);
  gone->record(other);
  gone.reset();
  waiting.launch(stream);
  stream.wait();
  EXPECT_TRUE(work.over());
  replaced = Event();
  EXPECT_TRUE(throws<Error>([&] { outdated.launch(stream); }, {"Event", "assigned"}));
}

}  // namespace
}  // namespace twinmem::test
