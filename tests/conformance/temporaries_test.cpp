#include <algorithm>
#include <array>
#include <chrono>
#include <limits>
#include <optional>
#include <thread>

#include <twinmem/sim.hpp>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

std::size_t count_of(sim::Call call) { return on_backend("sim") ? sim::calls(call) : 0; }

/// Fills new blocks on a stream of their own, and checks that no earlier work reaches them later.
void expect_nothing_late_reaches_new_blocks(std::size_t bytes) {
  const OwnedStream stream;
  std::vector<Temporary<std::uint8_t>> blocks;
  for (int i = 0; i < 4; ++i) device_set(blocks.emplace_back(bytes, stream).data(), bytes, 1, stream);
  stream.wait();
  for (const auto& block : blocks) EXPECT_TRUE(peek(block.data(), bytes) == Bytes(bytes, 1));
}

TEST(Temporary, IsALabelledDeviceBlockThatMovesAndEndsOnce) {
  const OwnedStream stream;
  Temporary<double> first(100, stream, "flux");
  EXPECT_EQ(manager().label(first.data()), "flux");
  EXPECT_EQ(manager().find(first.data() + 99).value_or(Block{}).kind, AllocKind::Device);
  Temporary<double> second = std::move(first);
  EXPECT_EQ(second.size(), 100U);
  second = Temporary<double>(0, stream);
  EXPECT_EQ(second.data(), nullptr);
  EXPECT_EQ(manager().debug_count(), 0U);
  EXPECT_THROW(Temporary<double>(std::numeric_limits<std::size_t>::max() / 2, stream), OutOfMemory);
}

TEST(Temporary, KeepsItsOwnSizeAndLabelAndIsGoneBetweenUses) {
  const OwnedStream stream;
  const Warnings warnings;
  for (std::size_t step = 0; step < 200; ++step) {
    const std::string label = step % 3 == 0 ? "" : "t" + std::to_string(step % 3);
    const std::size_t bytes = (40 * kib * (1 + (step % 2))) + (step % 7);
    std::optional<Temporary<char>> temporary(std::in_place, bytes, stream, label);
    const char* const address = temporary->data();
    EXPECT_EQ(manager().label(address), label);
    EXPECT_EQ(manager().find(address).value_or(Block{}).bytes, bytes);
    temporary.reset();
    EXPECT_FALSE(manager().find(address));
    if (step == 150) manager().release(address, stream);
  }
  EXPECT_EQ(warnings.lines().size(), 1U) << "for the second release";
}

TEST(Temporary, LeavesThePeakExactOnOneThread) {
  in_fresh_process([] {
    const std::array<OwnedStream, 2> streams;
    for (std::size_t step = 0; step < 20; ++step) {
      const Temporary<char> kept(kib, streams[0]);
      for (const std::size_t bytes : {mib, 3 * mib, 2 * mib}) Temporary<char>(bytes, streams.at(step % 2));
    }
    EXPECT_EQ(manager().stats().peak_bytes, (3 * mib) + kib);
    EXPECT_EQ(manager().stats().live_bytes, 0U);
  });
}

TEST(Temporary, ThatAStreamKeepsReadyNeverCostsAnotherItsBudget) {
  if (!discrete()) GTEST_SKIP();
  with_config({.device_budget = 4 * mib}, [] {
    const std::array<OwnedStream, 2> streams;
    for (std::size_t step = 0; step < 8; ++step)
      EXPECT_NO_THROW(Temporary<char>(4 * mib, streams.at(step / 2 % 2)));
    const Temporary<char> all(4 * mib, streams[0]);
    EXPECT_THROW(Temporary<char>(1, streams[0]), OutOfMemory);
  });
}

TEST(BorrowedStream, NeedsNoEventsAndNeverWaits) {
  const OwnedStream users;
  stall(users);
  const LateWork work(users);
  {
    const BorrowedStream stream(users.native());
    Temporary<char>(mib, stream);
    const std::size_t events = count_of(sim::Call::Event);
    for (int i = 0; i < 10; ++i) Temporary<char>(mib, stream);
    EXPECT_EQ(count_of(sim::Call::Event), events);
  }
  EXPECT_TRUE(!on_backend("sim") || !work.over());
}

TEST(BorrowedStream, KeepsMemoryFromOthersAfterItsEnd) {
  manager().trim();
  const OwnedStream users;
  for (int round = 0; round < 2; ++round) {
    const BorrowedStream stream(users.native());
    stall(stream);
    device_set(Temporary<std::uint8_t>(mib, stream).data(), mib, 0xAA, stream);
  }
  expect_nothing_late_reaches_new_blocks(mib);
}

TEST(BorrowedStream, KeepsTrackedWorkInOrderAcrossSeveralLoans) {
  const OwnedStream users;
  Array<std::uint8_t> array(100);
  for (std::uint8_t round = 1; round <= 3; ++round) {
    const BorrowedStream stream(users.native());
    stall(stream);
    device_set(on_device(array, Access::Write, stream).data(), 100, round, stream);
  }
  EXPECT_EQ(on_host(array, Access::Read)[99], 3);
}

TEST(BorrowedStream, OfNoStreamIsNoStream) {
  const BorrowedStream none(nullptr);
  EXPECT_EQ(Stream(none).native(), nullptr);
  EXPECT_NE(Temporary<int>(1, none).data(), nullptr);
}

TEST(ArrayTemporaries, ShareEachWaitForTheDevice) {
  const OwnedStream owned;
  for (const AllocKind kind : {AllocKind::Device, AllocKind::HostPinned, AllocKind::HostOnly}) {
    for (const Stream stream : {Stream(owned), Stream()}) {
      for (const std::size_t bytes : {4 * kib, mib}) {
        manager().trim();
        const std::size_t waits = count_of(sim::Call::WaitForDevice);
        const std::size_t host_waits = count_of(sim::Call::Wait);
        for (int i = 0; i < 100; ++i) Array<char>(bytes, {.kind = kind, .stream = stream});
        // A device pool adds room for 32 of them, and a pinned pool adds none.
        const std::size_t most_waits = kind == AllocKind::HostOnly ? 0 : kind == AllocKind::Device ? 5 : 55;
        EXPECT_LE(count_of(sim::Call::WaitForDevice), waits + most_waits);
        EXPECT_LE(manager().stats().reserved_bytes, 40 * mib);
        EXPECT_EQ(count_of(sim::Call::Wait), host_waits);
      }
    }
  }
}

TEST(ArrayTemporaries, AreNeverReusedUnderAnotherStreamsWork) {
  constexpr std::size_t bytes = 256 * kib;
  const OwnedStream slow;
  const OwnedStream fast;
  Array<std::uint8_t> results(100, {.kind = AllocKind::Device});
  for (const Stream on : {Stream(fast), Stream(fast.native()), Stream()}) {
    manager().trim();
    for (std::uint8_t step = 0; step < 100; ++step) {
      Array<std::uint8_t> array(bytes, {.kind = AllocKind::Device, .stream = on});
      device_set(array.data(), 1, step, fast);
      fast.wait();
      stall(slow, 200);
      launch({results.data() + step, array.data(), 1, 1, 0}, slow);
    }
    const Bytes found = peek(results.data(), 100);
    for (std::size_t step = 0; step < 100; ++step) ASSERT_EQ(found[step], step);
  }
}

TEST(ArrayTemporaries, OnTheHostOutlastWorkThatWasEnqueued) {
  const OwnedStream stream;
  manager().trim();
  {
    Array<std::uint8_t> array(mib, {.kind = AllocKind::HostOnly});
    stall(stream);
    stream.enqueue([data = array.data()] { data[0] = 0xAA; });
  }
  Array<std::uint8_t> next(mib, {.kind = AllocKind::HostOnly});
  next[0] = 1;
  stream.wait();
  EXPECT_EQ(next[0], 1);
}

TEST(Threads, TemporariesOnTheirOwnStreamsStayApartWhileOthersCountAndTrim) {
  constexpr std::uint8_t workers = 3;
  std::atomic<int> running = workers;
  std::vector<std::jthread> threads;
  for (std::uint8_t id = 0; id < workers; ++id) {
    threads.emplace_back([&running, id] {
      const OwnedStream stream;
      Array<std::uint8_t> result(1, {.kind = AllocKind::Device});
      for (std::size_t step = 0; step < 1000; ++step) {
        const Temporary<std::uint8_t> temporary(kib << (step % 3 * 3), stream, "own");
        device_set(temporary.data(), 1, id, stream);
        launch({result.data(), temporary.data(), 1, 1, 0}, stream);
        EXPECT_TRUE(step % 100 != 0 || peek(result.data(), 1) == Bytes{id});
      }
      --running;
    });
  }
  for (int round = 0; running != 0; ++round) {
    EXPECT_LE(manager().stats().live_bytes, workers * ((64 * kib) + 1) * 3);
    if (round % 16 == 0) manager().trim();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  threads.clear();
  EXPECT_EQ(manager().stats().live_bytes, 0U);
  EXPECT_EQ(manager().debug_count(), 0U);
}

}  // namespace
}  // namespace twinmem::test
