#include <algorithm>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

class Tracking : public EachKind {};
INSTANTIATE_TEST_SUITE_P(, Tracking, two_sided_kinds, kind_name);

TEST_P(Tracking, SyncingOneSliceLeavesTheOtherStale) {
  Array<std::uint8_t> array(1000, options());
  std::ranges::fill(array, 0);
  array.to_device();
  std::ranges::fill(on_host(&array[100], 50, Access::Write), 1);
  std::fill_n(&array[600], 70, 2);
  mark_modified(&array[600], 70, Side::Host);
  const Traffic traffic;
  EXPECT_EQ(peek(on_device(&array[100], 50, Access::Read).data(), 50), Bytes(50, 1));
  EXPECT_EQ(traffic.up(), copies() ? 50U : 0U);
  EXPECT_EQ(peek(on_device(array, Access::Read).data() + 600, 70), Bytes(70, 2));
  EXPECT_EQ(traffic.up(), copies() ? 120U : 0U);
}

TEST_P(Tracking, ASliceWrittenOnTheDeviceShowsInItsParent) {
  Array<std::uint8_t> array(1000, options());
  std::ranges::fill(array, 1);
  const OwnedStream stream;
  const Traffic traffic;
  stall(stream);
  device_set(on_device(&array[200], 100, Access::Write, stream).data(), 100, 7, stream);
  Bytes expected(1000, 1);
  std::fill_n(&expected[200], 100, 7);
  EXPECT_EQ(host_bytes(on_host(array, Access::Read).data(), 1000), expected);
  on_host(array, Access::Read);
  EXPECT_EQ(traffic.up(), 0U);
  EXPECT_EQ(traffic.down(), copies() ? 100U : 0U);
}

TEST_P(Tracking, AHostWriteWaitsForTheUploadAndKernelThatStillRead) {
  Array<std::uint8_t> array(4096, options());
  Array<std::uint8_t> seen(4096, {.kind = AllocKind::Device});
  std::ranges::fill(array, 1);
  const OwnedStream stream;
  stall(stream);
  launch({seen.data(), on_device(array, Access::Read, stream).data(), 4096, 1, 0}, stream);
  std::ranges::fill(on_host(array, Access::Write), 2);
  EXPECT_EQ(peek(seen.data(), 4096), Bytes(4096, 1));
}

TEST_P(Tracking, AnAccessThatIsStillAliveCoversItsLaterKernels) {
  Array<std::uint8_t> array(64, options());
  const OwnedStream stream;
  {
    const auto access = on_device(array, Access::Write, stream);
    stall(stream);
    device_set(access.data(), access.size(), 1, stream);
    EXPECT_EQ(on_host(array, Access::Read)[0], 1);
    stall(stream);
    device_set(access.data(), access.size(), 2, stream);
  }
  EXPECT_EQ(on_host(array, Access::Read)[0], 2);
}

TEST_P(Tracking, TheFirstAccessWaitsForAnEarlierExplicitSync) {
  Array<std::uint8_t> array(4096, options());
  const OwnedStream stream;
  stall(stream);
  device_set(array.device_data(), 4096, 6, stream);
  array.to_host(stream);
  EXPECT_EQ(on_host(array, Access::Read)[4095], 6);
}

TEST_P(Tracking, ARawDeviceWriteCountsOnceItIsMarked) {
  Array<std::uint8_t> array(64, options());
  const OwnedStream stream;
  stall(stream);
  device_set(array.device_data(), 64, 3, stream);
  mark_modified(array, Side::Device);
  EXPECT_EQ(on_host(array, Access::Read)[63], 3);
}

TEST_P(Tracking, FillsAndCopiesCountAsAccesses) {
  Array<std::uint8_t> array(64, options());
  std::ranges::fill(on_host(array, Access::Write), 1);
  const OwnedStream stream;
  stall(stream);
  fill(array.device_data(), 32, 8, stream);
  copy(array.device_data() + 32, array.device_data() + 24, 8, stream);
  Bytes expected(64, 1);
  std::fill_n(expected.begin(), 40, 8);
  EXPECT_EQ(host_bytes(on_host(array, Access::Read).data(), 64), expected);
}

TEST_P(Tracking, ABoxSyncMakesJustItsRowsCurrent) {
  Array<int> array(1000, options());
  to_device(array.data(), Box{{10, 10, 10}, {0, 0, 0}, {2, 10, 10}});
  const Traffic traffic;
  array.prefetch(Side::Device);
  EXPECT_EQ(traffic.up(), copies() ? 800 * sizeof(int) : 0);
}

TEST_P(Tracking, ResizeKeepsTheContentsAndWhichSideIsCurrent) {
  Array<std::uint8_t> array(1000, {.kind = GetParam(), .label = "particles"});
  std::ranges::fill(array, 1);
  const OwnedStream stream;
  stall(stream);
  device_set(on_device(&array[500], 500, Access::Write, stream).data(), 500, 2, stream);
  const Traffic traffic;
  array.resize(100000);
  EXPECT_EQ(manager().label(array.data()), "particles");
  EXPECT_EQ(on_device(&array[500], 99500, Access::Read).size(), 99500U);
  array.resize(600);
  EXPECT_EQ(traffic.up() + traffic.down(), 0U);
  Bytes expected(600, 1);
  std::fill_n(&expected[500], 100, 2);
  EXPECT_EQ(host_bytes(on_host(array, Access::Read).data(), 600), expected);
  EXPECT_EQ(traffic.down(), copies() ? 100U : 0U);
  array.resize(0);
  EXPECT_EQ(array.data(), nullptr);
  array.resize(5);
  EXPECT_EQ(manager().label(array.data()), "particles");
}

TEST(Resize, KeepsBothSidesOfAnUntrackedBlockAndOneSidedBlocks) {
  Array<std::uint8_t> mirrored(100);
  Array<std::uint8_t> device(100, {.kind = AllocKind::Device});
  std::ranges::fill(mirrored, 1);
  fill(mirrored.device_data(), 100, 2);
  fill(device.data(), 100, 3);
  mirrored.resize(mib);
  device.resize(50);
  let_sides_differ(mirrored);
  EXPECT_EQ(host_bytes(mirrored.data(), 100), Bytes(100, discrete() ? 1 : 2));
  EXPECT_EQ(peek(mirrored.device_data(), 100), Bytes(100, 2));
  EXPECT_EQ(peek(device.data(), 50), Bytes(50, 3));
}

TEST(Resize, ThatIsRefusedLeavesTheBlockIntact) {
  Array<int> array(10);
  const int* const data = array.data();
  EXPECT_TRUE(throws<OutOfMemory>([&] { array.resize(std::size_t{1} << 50U); }));
  if (discrete()) {
    const auto access = on_device(array, Access::Read);
    EXPECT_TRUE(throws<Error>([&] { array.resize(20); }, {"DeviceAccess"}));
  }
  EXPECT_EQ(array.data(), data);
  EXPECT_EQ(manager().debug_count(), 1U);
  std::vector<int> vector(4);
  const Adoption adoption(vector);
  EXPECT_TRUE(throws<Error>([&] { static_cast<void>(manager().resize(vector.data(), 8)); }, {"adopted"}));
}

TEST(Access, ToConstElementsIsReadOnly) {
  const Array<int> array(4);
  EXPECT_EQ(on_host(array, Access::Read).data(), array.data());
  EXPECT_TRUE(throws<Error>([&] { on_host(array, Access::Write); }, {"const"}));
}

TEST(Access, MayOutliveItsBlock) {
  Array<int> array(4);
  const auto access = on_device(array, Access::Write);
  array.reset();
  Array<int> next(4);
  next[0] = 5;
  EXPECT_EQ(on_host(next, Access::Read)[0], 5);
}

TEST(LazyMirror, TakesDeviceMemoryAtFirstUse) {
  if (!discrete()) GTEST_SKIP();
  Array<std::uint8_t> array(1000, {.mirror = Mirror::Lazy});
  std::ranges::fill(array, 1);
  array.to_host();
  EXPECT_EQ(array.device_data(), nullptr);
  EXPECT_EQ(manager().stats().live_bytes, 1000U);
  EXPECT_TRUE(throws<InvalidPointer>([&] { mark_modified(array, Side::Device); }));
  array.to_device();
  EXPECT_EQ(manager().stats().live_bytes, 2000U);
  EXPECT_EQ(host_ptr(array.device_data() + 7), &array[7]);
  EXPECT_EQ(peek(array.device_data(), 1000), Bytes(1000, 1));
  array.reset();
  EXPECT_EQ(manager().stats().live_bytes, 0U);
}

std::vector<Array<std::uint8_t>> evictable_arrays(std::uint8_t count) {
  std::vector<Array<std::uint8_t>> arrays;
  for (std::uint8_t i = 0; i < count; ++i) {
    const std::string label = "tile " + std::to_string(i);
    std::ranges::fill(arrays.emplace_back(mib, AllocOptions{.label = label, .mirror = Mirror::Evictable}), i);
  }
  return arrays;
}

TEST(Eviction, DropsTheLeastRecentlyUsedAndWritesBackOnlyWhatChanged) {
  if (!small_budgets_bind()) GTEST_SKIP();
  with_config({.device_budget = 2 * mib}, [] {
    auto arrays = evictable_arrays(3);
    const OwnedStream stream;
    static_cast<void>(on_device(arrays[0], Access::Read, stream));
    stall(stream);
    device_set(on_device(&arrays[1][10], 100, Access::Write, stream).data(), 100, 9, stream);
    static_cast<void>(on_device(arrays[0], Access::Read, stream));
    EXPECT_EQ(arrays[0].device_data(), nullptr);
    const Traffic traffic;
    arrays[2].prefetch(Side::Device, stream);
    static_cast<void>(on_device(arrays[0], Access::Read, stream));
    EXPECT_EQ(traffic.up(), mib);
    EXPECT_EQ(traffic.down(), 100U);
    EXPECT_EQ(manager().stats().evictions, 1U);
    Bytes expected(mib, 1);
    std::fill_n(&expected[10], 100, 9);
    EXPECT_TRUE(host_bytes(on_host(arrays[1], Access::Read).data(), mib) == expected);
  });
}

TEST(Eviction, NeverTakesAMirrorInUseAndListsThoseThatDoNotFit) {
  if (!small_budgets_bind()) GTEST_SKIP();
  with_config({.device_budget = 2 * mib}, [] {
    auto arrays = evictable_arrays(3);
    {
      const auto first = on_device(arrays[0], Access::ReadWrite);
      const auto second = on_device(arrays[1], Access::Read);
      fill(first.data(), mib, 7);
      EXPECT_TRUE(throws<OutOfMemory>([&] { static_cast<void>(on_device(arrays[2], Access::Read)); },
                                      {"for 'tile 2'", "'tile 0'", "'tile 1'"}));
    }
    const Array<char> ordinary(2 * mib, {.kind = AllocKind::Device});
    EXPECT_EQ(manager().stats().evictions, 2U);
    EXPECT_EQ(on_host(arrays[0], Access::Read)[mib - 1], 7);
    EXPECT_EQ(on_host(arrays[2], Access::Read)[0], 2);
  });
}

TEST(Access, ThatIsAliveDoesNotClaimTheHostWritesAroundASyncedBox) {
  Array<std::uint8_t> array(100);
  std::ranges::fill(array, 1);
  const OwnedStream stream;
  const auto access = on_device(array, Access::ReadWrite, stream);
  std::ranges::fill(on_host(array, Access::ReadWrite), 7);
  to_device(array.data(), Box{{10, 10, 1}, {}, {1, 10, 1}}, stream);
  EXPECT_EQ(std::ranges::count(on_host(array, Access::Read), 7), 100);
}

}  // namespace
}  // namespace twinmem::test
