// Tracking never drops values: twinmem's own writes count before a block's first tracked access, and a mark
// that would drop the other side's values is refused.
#include <algorithm>
#include <random>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

Bytes seen_by_host(std::uint8_t* data, std::size_t count) {
  return host_bytes(on_host(data, count, Access::Read).data(), count);
}

Bytes seen_by_device(std::uint8_t* data, std::size_t count) {
  return peek(on_device(data, count, Access::Read).data(), count);
}

Bytes joined(Bytes first, const Bytes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class FirstAccess : public EachKind {};
INSTANTIATE_TEST_SUITE_P(, FirstAccess, two_sided_kinds, kind_name);

TEST_P(FirstAccess, GivesWhatAFillOrCopyWroteOnEitherSide) {
  const OwnedStream stream;
  Array<std::uint8_t> twos(40, {.kind = AllocKind::Device});
  fill(twos.data(), 40, 2);
  for (int variant = 0; variant < 16; ++variant) {
    SCOPED_TRACE(variant);
    Array<std::uint8_t> u(100, options());
    std::ranges::fill(u, 1);
    if ((variant & 1) != 0) u.to_device();
    std::uint8_t* const written = (variant & 2) != 0 ? u.data() : u.device_data();
    stall(stream, 1000);
    (variant & 4) != 0 ? fill(written, 40, 2, stream) : copy(written, twos.data(), 40, stream);
    EXPECT_EQ(((variant & 8) != 0 ? seen_by_host : seen_by_device)(u.data(), 100),
              joined(Bytes(40, 2), Bytes(60, 1)));
  }
}

TEST(UntrackedBlock, CountsAGraphsWritesAtEachLaunch) {
  Array<std::uint8_t> u(100);
  const OwnedStream stream;
  Graph graph(stream, [&] { fill(u.device_data(), 100, 2, stream); });
  graph.launch(stream);
  stream.wait();
  std::ranges::fill(u, 1);
  u.to_device();
  graph.launch(stream);
  EXPECT_EQ(seen_by_host(u.data(), 100), Bytes(100, 2));
}

TEST(UntrackedBlock, IsCopiedOnlyByExplicitSyncs) {
  Array<std::uint8_t> u(100);
  Bytes read(100);
  const Traffic traffic;
  fill(u.data(), 100, 1);
  device_set(u.device_data(), 100, 2, {});
  copy(read.data(), u.device_data(), 100);
  EXPECT_EQ(read, Bytes(100, 2));
  EXPECT_EQ(traffic.up() + traffic.down(), 0U);
}

TEST(UntrackedBlock, KeepsRawWritesThatFollowASyncOrACopyBetweenItsSides) {
  const OwnedStream stream;
  for (int way = 0; way < 3; ++way) {
    Array<std::uint8_t> u(100);
    fill(u.device_data(), 100, 1);
    const auto download = [&] { copy(u.data(), u.device_data(), 60, stream); };
    if (way == 0) to_host(u.data(), 60);
    if (way == 1) download();
    if (way == 2) Graph(stream, download).launch(stream);
    stream.wait();
    EXPECT_TRUE(is_current(u.data(), 60, Side::Device));
    std::fill_n(u.data(), 60, 2);
    mark_modified(u.data(), 60, Side::Host);
    EXPECT_EQ(seen_by_device(u.data(), 100), joined(Bytes(60, 2), Bytes(40, 1)));
  }
}

TEST(UntrackedBlock, KeepsItsWritesAndItsNewBytesThroughAResize) {
  for (const bool uploaded : {false, true}) {
    Array<std::uint8_t> u(100);
    if (uploaded) u.to_device();
    fill(u.device_data(), 100, 1);
    u.resize(150);
    std::fill_n(&u[100], 50, 2);
    EXPECT_EQ(seen_by_host(u.data(), 150), joined(Bytes(100, 1), Bytes(50, 2)));
  }
}

TEST(UntrackedBlock, MatchesPlainArraysAfterRandomFillsAndSyncs) {
  constexpr std::size_t width = 16;
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    Array<std::uint8_t> u(width * width);
    std::ranges::fill(u, 0);
    u.to_device();
    std::array<Bytes, 2> sides = {Bytes(u.size()), Bytes(u.size())};  // the host's and the device's
    Bytes newest(u.size());
    for (std::uint8_t step = 1; step < 30; ++step) {
      const std::size_t to = discrete() ? random() % 2 : 0;
      const std::size_t first = random() % 4 * 4;
      const bool fills = random() % 2 == 0;
      const bool is_box = !fills && random() % 2 == 0;
      const Box box = {{width, width, 1}, {first, 0, 0}, {4, width, 1}};
      std::uint8_t* const rows = (to == 0 ? u.data() : u.device_data()) + (first * width);
      if (fills) fill(rows, 4 * width, step);
      if (is_box) to == 0 ? to_host(u.data(), box) : to_device(u.data(), box);
      if (!fills && !is_box) to == 0 ? to_host(rows, 4 * width) : to_device(rows, 4 * width);
      for (std::size_t i = 0; i < u.size(); ++i) {
        if ((is_box ? i % width : i / width) - first >= 4 || (!fills && !discrete())) continue;
        newest[i] = sides.at(to)[i] = fills ? step : sides.at(1 - to)[i];
      }
    }
    ASSERT_EQ((seed % 2 == 0 ? seen_by_host : seen_by_device)(u.data(), u.size()), newest) << "seed " << seed;
  }
}

TEST(UntrackedObject, IsNotCopiedBecauseAnotherOfItsGroupIsTracked) {
  Group group;
  auto* const tracked = group.allocate<std::uint8_t>(10);
  auto* const raw = group.allocate<std::uint8_t>(10);
  std::ranges::fill(on_host(tracked, 5, Access::Write), 1);
  std::fill_n(tracked + 5, 5, 1);
  std::fill_n(raw, 10, 1);
  device_set(device_ptr(raw), 10, 2, {});
  copy(device_ptr(raw), device_ptr(tracked) + 5, 5);
  Bytes read(10);
  copy(read.data(), device_ptr(raw), 10);
  EXPECT_EQ(read, joined(Bytes(5, 1), Bytes(5, 2)));
  std::fill_n(raw, 5, discrete() ? 0 : 1);
  EXPECT_EQ(seen_by_host(raw, 5), Bytes(5, 1));
}

TEST(Mark, ThatWouldDropValuesThrowsAndChangesNothing) {
  if (!discrete()) GTEST_SKIP();
  for (const auto& [first, second] : {std::pair(Side::Host, Side::Device), {Side::Device, Side::Host}}) {
    for (int way = 0; way < 3; ++way) {
      Array<std::uint8_t> u(300, {.label = "pressure"});
      std::uint8_t* const written = (first == Side::Host ? u.data() : u.device_data()) + 100;
      if (way == 1 && first == Side::Host) on_host(&u[100], 50, Access::Write);
      if (way == 1 && first == Side::Device) static_cast<void>(on_device(&u[100], 50, Access::Write));
      if (way == 2) fill(written, 50, 7);
      if (way != 2 && first == Side::Host) std::fill_n(written, 50, 7);
      if (way != 2 && first == Side::Device) device_set(written, 50, 7, {});
      if (way == 0) mark_modified(&u[100], 50, first);

      const bool was_current = is_current(u.data(), 100, first);
      EXPECT_TRUE(throws<Error>([&, side = second] { mark_modified(u, side); },
                                {"byte 100 of 'pressure'", "both sides", "Access::Write"}));
      EXPECT_EQ(is_current(u.data(), 100, first), was_current);
      EXPECT_NO_THROW(mark_modified(u.data(), 100, second));
      EXPECT_EQ((second == Side::Host ? seen_by_host : seen_by_device)(&u[100], 50), Bytes(50, 7));
      EXPECT_NO_THROW(mark_modified(u, second));
    }
  }
}

TEST(Mark, MayFollowAnAccessThatDiscardsTheOtherSide) {
  Array<std::uint8_t> u(100);
  fill(u.data(), 100, 1);
  static_cast<void>(on_device(u, Access::Write));
  device_set(u.device_data(), 100, 2, {});
  mark_modified(u, Side::Device);
  EXPECT_EQ(seen_by_host(u.data(), 100), Bytes(100, 2));
}

TEST(Mark, DropsNothingInNewBytesOrInOneAddress) {
  Array<std::uint8_t> grown(100);
  static_cast<void>(on_device(grown, Access::Write));
  grown.resize(200);
  EXPECT_NO_THROW(mark_modified(&grown[100], 100, Side::Host));

  Array<std::uint8_t> mapped(100, {.kind = AllocKind::Mapped});
  mark_modified(mapped, Side::Device);
  EXPECT_NO_THROW(mark_modified(mapped, Side::Host));

  Group group({.page_size = 256 * kib});
  static_cast<void>(group.allocate<std::uint8_t>(10));
  for (int round = 0; round < 20; ++round) {  // from the second round on, in memory that is used again
    auto* const object = group.allocate<std::uint8_t>(200 * kib);
    EXPECT_NO_THROW(mark_modified(object, 200 * kib, Side::Device));
    on_host(object, 200 * kib, Access::Write);
    group.release(object);
  }
}

TEST(GroupInGraph, DoesNotLaunchOnceAnObjectThatItUsedIsReleased) {
  const OwnedStream stream;
  for (const AllocKind kind : {AllocKind::HostPinned, AllocKind::Device, AllocKind::Mapped}) {
    Group group({.kind = kind, .label = "parts"});
    std::array<std::uint8_t*, 3> objects = {};
    for (std::uint8_t*& object : objects) object = group.allocate<std::uint8_t>(10);
    Graph graph(stream, [&] { fill(device_ptr(objects[1]), 10, 7, stream); });
    group.release(objects[0]);
    graph.launch(stream);
    EXPECT_EQ(peek(device_ptr(objects[1]), 10), Bytes(10, 7));
    group.release(objects[1]);
    for (int again = 0; again < 2; ++again)
      EXPECT_TRUE(throws<InvalidPointer>([&] { graph.launch(stream); }, {"'parts'", "released"}));
  }
}

TEST(GroupInGraph, DoesNotLaunchAMoveThatWouldMissNewPages) {
  if (!discrete()) GTEST_SKIP();
  const OwnedStream stream;
  Group group({.kind = AllocKind::HostPinned, .page_size = 4096, .label = "parts"});
  static_cast<void>(group.allocate<std::uint8_t>(10));
  Graph graph(stream, [&] { group.move_to(Side::Device, stream); });
  auto* const in_the_same_page = group.allocate<std::uint8_t>(10);
  std::fill_n(in_the_same_page, 10, 7);
  graph.launch(stream);
  EXPECT_EQ(peek(device_ptr(in_the_same_page), 10), Bytes(10, 7));
  static_cast<void>(group.allocate<std::uint8_t>(4096));
  EXPECT_TRUE(throws<Error>([&] { graph.launch(stream); }, {"'parts'", "move_to"}));
}

}  // namespace
}  // namespace twinmem::test
