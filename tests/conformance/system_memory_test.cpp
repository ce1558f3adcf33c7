#include <twinmem/sim.hpp>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

class SystemMemoryUse : public testing::Test {
 protected:
  void SetUp() override {
    if (!system_memory_allowed()) GTEST_SKIP() << "system memory was not asked for";
  }
};

TEST_F(SystemMemoryUse, IsOnePageableArrayThatSyncsNeverCopy) {
  const std::size_t live = manager().stats().live_bytes;
  Array<std::uint8_t> array(mib, {.kind = AllocKind::System});
  EXPECT_EQ(array.device_data(), array.data());
  EXPECT_EQ(classify(array.data()), MemoryType::Pageable);
  EXPECT_EQ(manager().stats().live_bytes - live, mib);
  const OwnedStream stream;
  const Traffic traffic;
  stall(stream);
  fill(array.device_data(), mib, 4, stream);
  array.to_host();
  EXPECT_EQ(array[mib - 1], 4);
  EXPECT_EQ(traffic.up() + traffic.down(), 0U);
}

TEST_F(SystemMemoryUse, IsAdoptedInPlaceAndNotPinned) {
  Bytes own(1000, 1);
  const Adoption adoption(own, {.kind = AllocKind::System});
  EXPECT_EQ(device_ptr(&own[5]), &own[5]);
  EXPECT_EQ(classify(own.data()), MemoryType::Pageable);
  const OwnedStream stream;
  stall(stream);
  device_set(on_device(own, Access::Write, stream).data(), own.size(), 6, stream);
  EXPECT_EQ(on_host(own, Access::Read)[999], 6);
}

TEST_F(SystemMemoryUse, IsCopiedOnlyAfterTheStreamHasWrittenIt) {
  Array<std::uint8_t> from(100, {.kind = AllocKind::System});
  Array<std::uint8_t> to(100, {.kind = AllocKind::Device});
  const OwnedStream stream;
  stall(stream);
  fill(from.device_data(), 100, 7, stream);
  copy(to.data(), from.data(), 100, stream);
  EXPECT_EQ(peek(to.data(), 100), Bytes(100, 7));
}

TEST_F(SystemMemoryUse, TakesPrefetchesAndAdvice) {
  if (!on_backend("sim")) GTEST_SKIP();
  Array<std::uint8_t> array(100, {.kind = AllocKind::System});
  const std::size_t hints = sim::calls(sim::Call::Hint);
  array.to_device();
  EXPECT_EQ(sim::calls(sim::Call::Hint), hints + 1);
  advise(array, Advice::PreferDevice);
  EXPECT_EQ(sim::advice_at(array.data()), std::vector{Advice::PreferDevice});
}

TEST_F(SystemMemoryUse, IsTheDefaultKindIfTheSettingSaysSo) {
  in_fresh_process([] {
    setenv("TWINMEM_KIND", "system", 1);
    EXPECT_EQ(manager().find(Array<int>(1).data()).value_or(Block{}).kind, AllocKind::System);
  });
}

}  // namespace
}  // namespace twinmem::test
