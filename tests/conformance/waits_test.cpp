// Waits that no other test depends on; dev-scripts/remove-waits finds them.
#include <twinmem/sim.hpp>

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

}  // namespace
}  // namespace twinmem::test
