#include <algorithm>
#include <array>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

class Sync : public EachKind {};
INSTANTIATE_TEST_SUITE_P(, Sync, two_sided_kinds, kind_name);

TEST_P(Sync, OneProgramGivesTheSameValuesOnEveryBackendAndKind) {
  constexpr std::size_t count = 70001;
  Bytes expected = pattern(count);
  Array<std::uint8_t> array(count, options());
  std::ranges::copy(expected, array.begin());
  const OwnedStream stream;
  const Traffic traffic;
  array.to_device(stream);
  launch({array.device_data(), array.device_data(), count, 3, 1}, stream);
  array.to_host(stream);
  stream.wait();
  for (std::uint8_t& value : expected) value = static_cast<std::uint8_t>((value * 3) + 1);
  EXPECT_EQ(host_bytes(array.data(), count), expected);
  EXPECT_EQ(traffic.up(), copies() ? count : 0);
  EXPECT_EQ(traffic.down(), copies() ? count : 0);
}

TEST_P(Sync, WithNoStreamWaitsForASlowKernel) {
  Array<std::uint8_t> array(4096, options());
  std::ranges::fill(array, 1);
  array.to_device();
  const OwnedStream stream;
  stall(stream);
  device_set(array.device_data(), array.size(), 9, stream);
  array.to_host();
  EXPECT_EQ(host_bytes(array.data(), array.size()), Bytes(4096, 9));
}

TEST_P(Sync, WithAStreamFollowsHostWorkOnThatStream) {
  Array<std::uint8_t> array(100, options());
  std::ranges::fill(array, 1);
  const OwnedStream stream;
  stall(stream);
  stream.enqueue([&] { std::ranges::fill(array, 2); });
  array.to_device(stream.native());
  EXPECT_EQ(peek(array.device_data(), 100), Bytes(100, 2));
}

TEST_P(Sync, TheSourceMayBeOverwrittenOnceABlockingUploadReturns) {
  if (!copies()) GTEST_SKIP();
  for (const std::size_t count : {std::size_t{100}, mib}) {
    Array<std::uint8_t> array(count, options());
    let_sides_differ(array);
    Array<std::uint8_t> seen(count, {.kind = AllocKind::Mapped});
    std::ranges::fill(array, 1);
    const OwnedStream stream;
    array.to_device();
    std::ranges::fill(array, 2);
    launch({seen.data(), array.device_data(), count, 1, 0}, stream);
    stream.wait();
    EXPECT_EQ(host_bytes(seen.data(), count), Bytes(count, 1));
  }
}

TEST_P(Sync, CopiesJustTheRangeEveryTimeFromEitherAddress) {
  if (!copies()) GTEST_SKIP();
  Array<std::uint8_t> array(100, options());
  let_sides_differ(array);
  std::ranges::fill(array, 1);
  array.to_device();
  std::ranges::fill(array, 2);
  to_device(std::span(array).subspan(10, 5));
  manager().to_device(array.device_data() + 90, 10);
  Bytes expected(100, 1);
  std::fill_n(&expected[10], 5, 2);
  std::fill_n(&expected[90], 10, 2);
  EXPECT_EQ(peek(array.device_data(), 100), expected);
}

TEST_P(Sync, ARangeThatLeavesItsBlockIsRefusedByName) {
  Array<double> array(1, {.kind = GetParam(), .label = "dt"});
  const Traffic traffic;
  EXPECT_TRUE(
      throws<InvalidPointer>([&] { to_device(array.data(), 100); }, {"to_device", "800 B", "'dt' (8 B"}));
  EXPECT_TRUE(throws<InvalidPointer>([&] { manager().to_host(array.data(), ~std::size_t{0}); }));
  EXPECT_TRUE(throws<InvalidPointer>([&] { device_span(std::span(array.data(), 2)); }));
  EXPECT_EQ(device_span(std::span(array)).data(), array.device_data());
  const std::array<int, 2> unknown = {};
  EXPECT_TRUE(throws<InvalidPointer>([&] { to_device(unknown); }, {"adopt"}));
  EXPECT_EQ(traffic.up(), 0U);
}

TEST_P(Sync, PrefetchCopiesOnlyStaleBytes) {
  Array<std::uint8_t> array(1000, options());
  std::ranges::fill(array, 4);
  to_device(array.data(), 300);
  const Traffic traffic;
  const OwnedStream stream;
  array.prefetch(Side::Device, stream);
  array.prefetch(Side::Device);
  array.prefetch(Side::Host);
  EXPECT_EQ(traffic.up(), copies() ? 700U : 0U);
  EXPECT_EQ(traffic.down(), 0U);
  EXPECT_EQ(peek(array.device_data(), 1000), Bytes(1000, 4));
}

TEST_P(Sync, ABatchMovesEveryRegionOfAnySizeAndAlignment) {
  std::vector<Array<std::uint8_t>> arrays;
  std::vector<Region> regions;
  std::size_t total = 0;
  for (unsigned i = 0; i < 450; ++i) {
    const std::size_t count = i % 200 == 7 ? (3 * mib) + i : 20 + (i * 37);
    Array<std::uint8_t>& array = arrays.emplace_back(count, options());
    std::ranges::copy(pattern(count, i), array.begin());
    regions.push_back(region(&array[i % 19], count - (i % 19) - 1));
    total += regions.back().bytes;
  }
  const OwnedStream stream;
  const Traffic traffic;
  to_device(regions, stream);
  stream.wait();
  for (unsigned i = 0; copies() && i < arrays.size(); ++i)
    std::fill_n(&arrays[i][i % 19], regions[i].bytes, 0);
  to_host(regions);
  for (unsigned i = 0; i < arrays.size(); ++i) {
    ASSERT_TRUE(host_bytes(arrays[i].data(), arrays[i].size()) == pattern(arrays[i].size(), i)) << i;
  }
  EXPECT_EQ(traffic.up(), copies() ? total : 0);
  arrays[5].prefetch(Side::Device);
  EXPECT_EQ(traffic.up(), copies() ? total + 6 : 0);
}

TEST_P(Sync, ABatchWithABadRegionCopiesNothing) {
  const Array<int> good(10, options());
  const Traffic traffic;
  EXPECT_TRUE(throws<InvalidPointer>([&] { to_device({region(good), region(good.data(), 11)}); }));
  EXPECT_EQ(traffic.up(), 0U);
}

template <class Visit>
void for_each_index(const Box& box, const Visit& visit) {
  for (std::size_t z = box.first[2]; z < box.first[2] + box.count[2]; ++z) {
    for (std::size_t y = box.first[1]; y < box.first[1] + box.count[1]; ++y) {
      for (std::size_t x = box.first[0]; x < box.first[0] + box.count[0]; ++x) {
        visit((((z * box.extents[1]) + y) * box.extents[0]) + x);
      }
    }
  }
}

TEST_P(Sync, ABoxMovesItsElementsAndNoOthers) {
  if (!copies()) GTEST_SKIP();
  using Element = std::array<std::uint8_t, 3>;
  constexpr std::array<std::size_t, 3> extents = {400, 50, 41};
  constexpr std::size_t bytes = extents[0] * extents[1] * extents[2] * sizeof(Element);
  Array<Element> array(bytes / sizeof(Element), options());
  let_sides_differ(array);
  auto* const raw = reinterpret_cast<std::uint8_t*>(array.data());
  const Bytes values = pattern(bytes);
  const OwnedStream stream;
  for (const Box& box : {Box{extents, {1, 0, 0}, {2, 50, 41}}, Box{extents, {0, 48, 0}, {400, 2, 41}},
                         Box{extents, {0, 0, 3}, {400, 50, 2}}, Box{extents, {1, 1, 1}, {398, 48, 39}},
                         Box{extents, {5, 5, 5}, {4, 0, 4}}}) {
    Bytes expected(bytes, 0);
    for_each_index(box, [&](std::size_t i) { std::copy_n(&values[3 * i], 3, &expected[3 * i]); });
    fill(device_ptr(raw), bytes, 0);
    std::ranges::copy(values, raw);
    to_device(array.data(), box, stream);
    ASSERT_TRUE(peek(device_ptr(raw), bytes) == expected);
    copy(device_ptr(raw), values.data(), bytes);
    std::fill_n(raw, bytes, 0);
    to_host(array.data(), box);
    ASSERT_TRUE(host_bytes(raw, bytes) == expected);
  }
}

TEST_P(Sync, ABoxOutsideItsArrayOrBlockIsRefused) {
  const Array<int> array(100, options());
  constexpr std::size_t huge = std::size_t{1} << 40U;
  EXPECT_TRUE(throws<InvalidPointer>([&] { to_device(array.data(), Box{{10, 10, 1}, {9, 0, 0}, {2, 1, 1}}); },
                                     {"axis 0"}));
  EXPECT_TRUE(
      throws<InvalidPointer>([&] { to_host(array.data(), Box{{10, 11, 1}, {0, 10, 0}, {1, 1, 1}}); }));
  EXPECT_TRUE(throws<OutOfMemory>([&] { to_host(array.data(), Box{{huge, huge, 1}, {}, {1, 1, 1}}); }));
}

TEST_P(Sync, FirstDifferenceNamesTheElement) {
  Array<std::uint64_t> array((9 * mib / 8) + 5, options());
  fill(array.data(), array.size(), 7);
  array.to_device();
  EXPECT_EQ(first_difference(array.data(), array.size()), std::nullopt);
  const OwnedStream stream;
  stall(stream);
  fill(array.device_data() + array.size() - 3, 2, 7 + (1ULL << 40U), stream);
  EXPECT_EQ(first_difference(&array[1], array.size() - 1),
            copies() ? std::optional(array.size() - 4) : std::nullopt);
}

template <std::size_t Size>
void check_fill(std::size_t skip) {
  using Element = std::array<std::uint8_t, Size>;
  constexpr std::size_t count = 1001;
  Element value = {};
  std::ranges::copy(pattern(Size), value.begin());
  Bytes expected(skip, 0);
  for (std::size_t i = 0; i < count; ++i) expected.insert(expected.end(), value.begin(), value.end());
  expected.push_back(0);
  for (const AllocKind kind : {AllocKind::Device, AllocKind::HostOnly}) {
    Array<std::uint8_t> array(expected.size(), {.kind = kind});
    fill(array.data(), array.size(), 0);
    const OwnedStream stream;
    fill(reinterpret_cast<Element*>(array.data() + skip), count, value, stream);
    EXPECT_TRUE(peek(array.data(), array.size()) == expected) << Size << " bytes, from " << skip;
  }
}

TEST(Fill, TakesElementsOfAnySizeAtAnyAddress) {
  for (const std::size_t skip : {0U, 1U, 8U}) {
    check_fill<1>(skip);
    check_fill<8>(skip);
    check_fill<12>(skip);
    check_fill<48>(skip);
    check_fill<999>(skip);
  }
}

TEST(Copy, GoesBetweenAnyTwoSidesInStreamOrder) {
  const Bytes values = pattern(5000);
  Array<std::uint8_t> first(5000, {.kind = AllocKind::Device});
  Array<std::uint8_t> second(5000);
  Bytes result(5000);
  const OwnedStream stream;
  stall(stream);
  copy(first.data(), values.data(), 5000, stream);
  copy(second.device_data(), first.data(), 5000, stream);
  copy(second.data(), second.device_data(), 5000, stream);
  copy(result.data(), second.data(), 5000, stream);
  stream.wait();
  EXPECT_EQ(result, values);
  EXPECT_TRUE(throws<InvalidPointer>([&] { copy(first.data() + 1, first.data(), 10); }, {"overlap"}));
  EXPECT_TRUE(throws<InvalidPointer>([&] { copy(first.data() + 1, values.data(), 5000); }, {"past its end"}));
}

TEST(Pipeline, MovesPageableMemoryWholeWithAnyNumberOfThreads) {
  for (const int threads : {1, 3}) {
    with_config({.copy_threads = threads}, [] {
      const Bytes values = pattern((13 * mib) + 123);
      Array<std::uint8_t> array(values.size(), {.kind = AllocKind::HostAligned});
      const OwnedStream stream;
      stall(stream);
      stream.enqueue([&] { std::ranges::copy(values, array.begin()); });
      array.to_device(stream);
      stream.wait();
      if (discrete()) std::ranges::fill(array, 0);
      array.to_host();
      EXPECT_TRUE(host_bytes(array.data(), array.size()) == values);
      // Only the pipeline takes pinned buffers.
      const bool staged = manager().stats().upstream_allocations > (discrete() ? 2 : 1);
      EXPECT_EQ(staged, discrete() && config().copy_threads != 1);
    });
  }
}

TEST(Streams, RunHostWorkInOrderAndAreWaitedForAtTheirEnd) {
  std::vector<int> order;
  {
    OwnedStream first;
    ASSERT_NE(first.native(), nullptr);
    stall(first);
    first.enqueue([&] { order.push_back(1); });
    const OwnedStream moved = std::move(first);
    Stream(static_cast<void*>(moved.native())).enqueue([&] { order.push_back(2); });
    Stream().enqueue([&] { order.push_back(3); });
    stall(moved);
    moved.enqueue([&] { order.push_back(4); });
  }
  EXPECT_EQ(order, (std::vector{1, 2, 3, 4}));
}

TEST(Boxes, MustFitTheSpanThatTheyAreGivenWith) {
  Array<int> array(100);
  EXPECT_TRUE(throws<InvalidPointer>(
      [&] { to_device(std::span(array).first(10), Box{{10, 10}, {}, {10, 10}}); }, {"10 elements"}));
}

TEST(Boxes, MayLeaveOutAxesAndTakeIntegersOfAnyType) {
  const int side = 10;
  Array<int> array(100);
  fill(array.data(), 100, 1);
  fill(array.device_data(), 100, 2);
  to_host(array, Box{.extents = {side, side}, .count = {2, array.size() / 10}});
  EXPECT_EQ(std::ranges::count(array, 2), discrete() ? 20 : 100);
  EXPECT_TRUE(throws<InvalidPointer>([&] { to_device(array, Box{{side}, {-1}, {2}}); }, {"axis 0"}));
  static_assert(!std::is_constructible_v<Budget, double>);
}

}  // namespace
}  // namespace twinmem::test
