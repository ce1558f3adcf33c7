#include <algorithm>
#include <cmath>

#include <twinmem/sim.hpp>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

class Sim : public testing::Test {
 protected:
  void SetUp() override {
    if (!on_backend("sim")) GTEST_SKIP();
  }
};

TEST_F(Sim, AForgottenUploadReadsNaNEvenFromRecycledMemory) {
  const OwnedStream stream;
  for (int round = 0; round < 2; ++round) {
    Array<double> array(10, {.stream = stream});
    double seen = 0;
    stream.enqueue([&seen, device = array.device_data()] { seen = *device; });
    fill(array.device_data(), 10, 1.0, stream);
    stream.wait();
    EXPECT_TRUE(std::isnan(seen));
    array.reset(stream);
  }
}

TEST_F(Sim, AForgottenWaitReadsOldValues) {
  Array<int> array(1);
  array[0] = 1;
  const OwnedStream stream;
  fill(array.device_data(), 1, 2, stream);
  array.to_host(stream);
  EXPECT_EQ(array[0], 1);
  stream.wait();
  EXPECT_EQ(array[0], 2);
}

TEST_F(Sim, TheLegacyAndThePerThreadDefaultStreamWaitForEachOther) {
  const Stream legacy(reinterpret_cast<CUstream_st*>(1));      // NOLINT(performance-no-int-to-ptr)
  const Stream per_thread(reinterpret_cast<CUstream_st*>(2));  // NOLINT(performance-no-int-to-ptr)
  for (const auto& [first, second] : {std::pair(legacy, per_thread), std::pair(per_thread, legacy)}) {
    int written = 0;
    int seen = 0;
    first.enqueue([&] { written = 1; });
    second.enqueue([&] { seen = written; });
    second.wait();
    EXPECT_EQ(seen, 1);
    first.wait();
  }
}

TEST_F(Sim, TrackedAccessOrdersStreamsWithoutWaitingForTheDevice) {
  Array<std::uint8_t> array(200);
  std::ranges::fill(array, 1);
  const OwnedStream first;
  const OwnedStream second;
  const std::size_t device_waits = sim::calls(sim::Call::WaitForDevice);
  const std::size_t host_waits = sim::calls(sim::Call::Wait);
  array.prefetch(Side::Device, first);
  std::size_t events = 0;
  for (int step = 0; step < 10; ++step) {
    if (step == 1) events = sim::calls(sim::Call::Event);
    for (const auto& [offset, stream] : {std::pair(0U, Stream(first)), std::pair(100U, Stream(second))}) {
      const auto half = on_device(&array[offset], 100, Access::ReadWrite, stream);
      launch({half.data(), half.data(), 100, 1, 1}, stream);
    }
  }
  EXPECT_EQ(sim::calls(sim::Call::Event), events) << "streams on separate slices need not know of each other";
  EXPECT_EQ(sim::calls(sim::Call::Wait), host_waits);
  EXPECT_EQ(std::ranges::count(on_host(array, Access::Read), 11), 200);
  EXPECT_EQ(sim::calls(sim::Call::WaitForDevice), device_waits);
}

TEST_F(Sim, ReuseOnAnOwnedStreamNeedsNoEvent) {
  const OwnedStream stream;
  Array<char>(mib, {.kind = AllocKind::Device, .stream = stream}).reset(stream);
  const std::size_t events = sim::calls(sim::Call::Event);
  for (int i = 0; i < 10; ++i) Array<char>(mib, {.kind = AllocKind::Device, .stream = stream}).reset(stream);
  EXPECT_EQ(sim::calls(sim::Call::Event), events);
}

TEST_F(Sim, HasTheCapacityAndDevicesThatItIsGiven) {
  with_config({.device_budget = Budget::share(1), .sim_devices = 2, .sim_capacity = 3 * mib}, [] {
    ASSERT_EQ(device_count(), 2);
    const Array<char> on_first(3 * mib);
    EXPECT_TRUE(throws<OutOfMemory>([] { Array<char>(1); }, {"device 0"}));
    set_device(1);
    Array<std::uint8_t> on_second(3 * mib);
    EXPECT_EQ(manager().find(on_second.data()).value_or(Block{}).device_id, 1);
    set_device(0);
    const OwnedStream elsewhere;
    fill(on_second.device_data(), 100, 4, elsewhere);
    to_host(on_second.data(), Box{{10, 10, 1}, {}, {5, 10, 1}}, elsewhere);
    elsewhere.wait();
    EXPECT_EQ(on_second[94], 4);
  });
}

TEST_F(Sim, AFullDeviceIsTrimmedBeforeAnAllocationFails) {
  with_config({.sim_capacity = 5 * mib}, [] {
    Array<char>(4 * mib, {.kind = AllocKind::Device}).reset();
    const Array<char> whole(5 * mib, {.kind = AllocKind::Device});
    EXPECT_EQ(manager().stats().reserved_bytes, 5 * mib);
  });
}

/// Retries each step that fails, as a program that survives errors would.
void workload_with_retries(const Bytes& values) {
  const auto retried = [](const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      EXPECT_TRUE(mentions(error.what(), {"injected"}));
      step();
    }
  };
  const OwnedStream first;
  const OwnedStream second;
  for (const AllocKind kind : {AllocKind::HostPinned, AllocKind::HostAligned}) {
    Array<std::uint8_t> array;
    retried([&] { array = Array<std::uint8_t>(values.size(), {.kind = kind, .mirror = Mirror::Lazy}); });
    std::ranges::copy(values, array.begin());
    retried([&] { to_device({region(&array[0], 10), region(&array[50], 10)}, first); });
    retried([&] {
      const auto access = on_device(array, Access::ReadWrite, second.native());
      launch({access.data(), access.data(), access.size(), 1, 1}, second);
    });
    retried([&] { array.resize(values.size() + 1); });
    retried([&] { array.prefetch(Side::Host, first); });
    retried([&] { EXPECT_EQ(on_host(array, Access::Read)[55], static_cast<std::uint8_t>(values[55] + 1)); });
    array.reset(first.native());
  }
}

TEST_F(Sim, AnyOneFailedCallLosesNothing) {
  const Bytes values = pattern(1000);
  const Warnings from_destructors;
  using enum sim::Call;
  for (const sim::Call call : {Allocate, Copy, Launch, Event, Wait, WaitForDevice}) {
    for (std::size_t after = 0;; ++after) {
      manager().trim();
      const std::size_t before = sim::calls(call);
      sim::inject({.call = call, .after = after});
      workload_with_retries(values);
      sim::inject({.call = call, .times = 0});
      ASSERT_EQ(manager().stats().live_bytes, 0U);
      if (sim::calls(call) - before > after) continue;
      EXPECT_GT(after, 0U);
      break;
    }
  }
  manager().trim();
  EXPECT_EQ(manager().stats().reserved_bytes, 0U);
}

TEST_F(Sim, AFailedFillLeavesTheOldDataCurrent) {
  Array<double> array(10);
  std::ranges::fill(on_host(array, Access::Write), 1);
  sim::inject({.call = sim::Call::Launch});
  EXPECT_TRUE(throws<Error>([&] { fill(array.device_data(), 10, 2.0); }));
  EXPECT_EQ(on_host(array, Access::Read)[9], 1);
}

TEST_F(Sim, ASyncWithNoStreamWaitsForTheBlocksDeviceEvenIfItsMemoryWasPooledByAnother) {
  with_config({.sim_devices = 2}, [] {
    const Array<int> first(1, {.kind = AllocKind::Mapped});
    Array<int> second(1, {.kind = AllocKind::Mapped, .device = 1});
    const std::size_t before = sim::calls(sim::Call::WaitForDevice);
    second.to_host();
    EXPECT_EQ(sim::calls(sim::Call::WaitForDevice) - before, 2U);
  });
}

TEST_F(Sim, WorkThatCallsTwinmemIsReportedAndDoesNotHang) {
  const Array<int> array(1);
  const Warnings warnings;
  const OwnedStream stream;
  stream.enqueue([&] { array.to_device(); });
  EXPECT_TRUE(throws<Error>([&] { stream.wait(); }, {"must not call twinmem"}));
}

TEST_F(Sim, MemoryOutsideThePoolsEvictsBeforeItFailsButNotInVain) {
  with_config({.sim_capacity = 8 * mib}, [] {
    std::vector<Array<char>> tiles;
    for (int i = 0; i < 8; ++i)
      static_cast<void>(
          on_device(tiles.emplace_back(mib, AllocOptions{.mirror = Mirror::Evictable}), Access::Read));
    PlainAllocator plain;
    EXPECT_THROW(plain.allocate(Side::Device, 9 * mib), OutOfMemory);
    EXPECT_THROW(Array<char>(9 * mib, {.kind = AllocKind::Device}), OutOfMemory);
    EXPECT_EQ(manager().stats().evictions, 0U);
    plain.release(Side::Device, plain.allocate(Side::Device, 4 * mib));
    EXPECT_EQ(manager().stats().evictions, 4U);
  });
}

}  // namespace
}  // namespace twinmem::test
