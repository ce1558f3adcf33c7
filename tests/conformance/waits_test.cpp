// Waits that no other test depends on; dev-scripts/remove-waits finds them.
#include <array>
#include <stdexcept>

#include <twinmem/sim.hpp>

#include "front/private_api.hpp"
#include "support/support.hpp"

namespace twinmem::test {
namespace {

TEST(Waits, AFillWithNoStreamFollowsAllWork) {
  Array<std::uint8_t> array(10, {.kind = AllocKind::Device});
  const OwnedStream stream;
  stall(stream);
  device_set(array.data(), 10, 1, stream);
  fill(array.data(), 10, std::uint8_t{2});
  EXPECT_EQ(peek(array.data(), 10), Bytes(10, 2));
}

TEST(Waits, FinalizeWaitsForTheDevice) {
  in_fresh_process([] {
    const OwnedStream stream;
    const LateWork work(stream);
    finalize();
    EXPECT_TRUE(work.over());
  });
}

TEST(Waits, AStreamWhoseOwnWaitFailsStillEndsAfterItsWork) {
  if (!on_backend("sim")) GTEST_SKIP();
  const Warnings warnings;
  bool over = false;
  {
    const OwnedStream stream;
    stream.enqueue([&] { over = true; });
    sim::inject({sim::Call::Wait});
  }
  EXPECT_TRUE(over);
  Stream().wait();
}

TEST(Waits, AnUploadOfAnAdoptedArrayFollowsHostWorkOnItsStream) {
  Bytes vector(100);
  const Adoption adoption(vector);
  const OwnedStream stream;
  stall(stream);
  stream.enqueue([&] { std::ranges::fill(vector, 3); });
  to_device(vector, stream);
  EXPECT_EQ(peek(device_ptr(vector.data()), 100), Bytes(100, 3));
}

TEST(Waits, ASyncOnAnotherDevicesStreamFollowsThatStream) {
  if (!on_backend("sim")) GTEST_SKIP();
  with_config({.sim_devices = 2}, [] {
    Array<std::uint8_t> array(10, {.device = 1});
    const OwnedStream stream;
    stream.enqueue([&] { std::ranges::fill(array, 4); });
    array.to_device(stream);
    EXPECT_EQ(peek(array.device_data(), 10), Bytes(10, 4));
  });
}

TEST(Waits, ALaunchWithNoStreamFollowsAllWork) {
  const OwnedStream stream;
  Graph graph(stream, [&] { stream.enqueue([] {}); });
  const LateWork work(stream);
  graph.launch({});
  EXPECT_TRUE(work.over());
}

TEST(Waits, ALaunchWithNoStreamThrowsItsOwnFailure) {
  const Warnings warnings;
  const OwnedStream stream;
  Graph graph(stream, [&] { stream.enqueue([] { throw std::runtime_error("bad physics"); }); });
  EXPECT_TRUE(throws<Error>([&] { graph.launch({}); }, {"bad physics"}));
}

TEST(Waits, AGraphOrdersItsBranchesOnATrackedBlock) {
  constexpr std::size_t count = 10;
  Array<std::uint8_t> tracked(count);
  Array<std::uint8_t> result(count, {.kind = AllocKind::Device});
  std::ranges::fill(on_host(tracked, Access::Write), 1);
  static_cast<void>(on_device(tracked, Access::Read));
  const OwnedStream stream;
  const OwnedStream branch;
  Event fork;
  Event join;
  Graph graph(stream, [&] {
    fork.record(stream);
    fork.order(branch);
    stall(branch);
    fill(tracked.device_data(), count, std::uint8_t{5}, branch);
    copy(result.data(), tracked.device_data(), count, stream);
    join.record(branch);
    join.order(stream);
  });
  graph.launch(stream);
  EXPECT_EQ(peek(result.data(), count), Bytes(count, 5));
}

TEST(Waits, AResizeSeesAMemberThatHostWorkAssigns) {
  Array<int> first(4);
  Array<int> second(4);
  Array<int*> holder(1);
  holder[0] = first.data();
  attach(holder.data());
  const OwnedStream stream;
  stall(stream);
  stream.enqueue([&, target = second.data()] { holder[0] = target; });
  second.resize(mib);
  EXPECT_EQ(holder[0], second.data());
  detach(holder.data());
}

TEST(Waits, AnAccessFollowsOneThatIsStillOpenOnAnotherStream) {
  Array<std::uint8_t> tracked(1);
  Array<std::uint8_t> result(1, {.kind = AllocKind::Device});
  const OwnedStream writer;
  const OwnedStream reader;
  on_host(tracked, Access::Write)[0] = 1;
  static_cast<void>(on_device(tracked, Access::Read));
  const auto writing = on_device(tracked, Access::Write, writer);
  stall(writer);
  device_set(writing.data(), 1, 5, writer);
  const auto reading = on_device(tracked, Access::Write, reader);
  launch({result.data(), reading.data(), 1, 1, 0}, reader);
  reader.wait();
  EXPECT_EQ(peek(result.data(), 1), Bytes{5});
}

TEST(Waits, ALaunchKeepsItsMembersValuesUntilItHasRun) {
  if (!discrete()) GTEST_SKIP();
  Array<int> first(4);
  Array<int> second(4);
  Array<int*> holder(1);
  Array<int*> history(2, {.kind = AllocKind::Device});
  holder[0] = first.data();
  attach(holder.data());
  const OwnedStream stream;
  const OwnedStream other;
  Graph graph(stream, [&] {
    holder.to_device(stream);
    copy(history.data() + 1, history.data(), 1, stream);
    copy(history.data(), holder.device_data(), 1, stream);
  });
  stall(stream);
  graph.launch(stream);
  holder[0] = second.data();
  graph.launch(other);
  other.wait();
  std::array<int*, 2> seen = {};
  copy(seen.data(), history.data(), 2);
  EXPECT_EQ(seen, (std::array{second.device_data(), first.device_data()}));
  detach(holder.data());
}

TEST(Waits, ACopyOfPageableMemoryFollowsHostWorkOnItsStream) {
  Bytes vector(100);
  Array<std::uint8_t> array(100, {.kind = AllocKind::Device});
  const OwnedStream stream;
  stall(stream);
  stream.enqueue([&] { std::ranges::fill(vector, 3); });
  copy(array.data(), vector.data(), 100, stream);
  EXPECT_EQ(peek(array.data(), 100), Bytes(100, 3));
}

TEST(Waits, ABoxOfAnArrayThatTheProgramHasPinnedFollowsHostWorkOnItsStream) {
  if (!discrete()) GTEST_SKIP();
  auto& memory = detail::runtime().backend->memory();
  auto* const pinned = static_cast<std::uint8_t*>(memory.allocate(detail::Space::Pinned, 4 * kib, 0));
  std::fill_n(pinned, 8, 0);
  manager().adopt(pinned, 8, {.kind = AllocKind::HostAligned});
  to_device(pinned, 8);
  const OwnedStream stream;
  stall(stream);
  stream.enqueue([&] { std::fill_n(pinned, 8, 3); });
  to_device(pinned, Box{.extents = {4, 2}, .count = {1, 2}}, stream);
  EXPECT_EQ(peek(device_ptr(pinned), 8), (Bytes{3, 0, 0, 0, 3, 0, 0, 0}));
  manager().release(pinned);
  memory.deallocate(detail::Space::Pinned, pinned, 4 * kib, 0);
}

}  // namespace
}  // namespace twinmem::test
