#include <map>
#include <random>

#include <twinmem/sim.hpp>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

class Groups : public EachKind {};
INSTANTIATE_TEST_SUITE_P(Kinds, Groups, two_sided_kinds, kind_name);

std::uintptr_t page_of(const void* ptr, const Group& group) {
  return reinterpret_cast<std::uintptr_t>(ptr) / group.page_size();
}

TEST_P(Groups, SmallObjectsShareAPageAndLargeOnesTakeWholePages) {
  Group group({.kind = GetParam(), .page_size = 4096, .label = "mesh"});
  EXPECT_EQ(group.allocate<int>(0), nullptr);
  EXPECT_EQ(group.pages(), 0U);
  const char* const small = group.allocate<char>(3);
  const double* const aligned = group.allocate<double>(5, 512);
  EXPECT_EQ(page_of(small, group), page_of(aligned, group));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(device_ptr(aligned)) % 512, 0U);
  const char* const large = group.allocate<char>(4097);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(large) % 4096, 0U);
  EXPECT_EQ(page_of(group.allocate<char>(100), group), page_of(small, group));
  EXPECT_EQ(group.pages(), 3U);
  EXPECT_EQ(manager().label(large), "mesh");
  group.release(device_ptr(large));
  EXPECT_EQ(group.pages(), 1U);
  group.clear();
  EXPECT_EQ(group.pages() + manager().stats().live_bytes, 0U);
}

TEST_P(Groups, MoveOnlyTheirPagesInUse) {
  Group group({.kind = GetParam(), .page_size = 1024});
  std::vector<std::uint8_t*> objects;
  for (int i = 0; i < 600; ++i)
    std::fill_n(objects.emplace_back(group.allocate<std::uint8_t>(1024)), 1024, 2);
  group.release(objects[7]);
  const OwnedStream stream;
  const Traffic traffic;
  stall(stream);
  group.move_to(Side::Device, stream);
  for (const std::size_t i : {0U, 8U, 599U})
    launch({device_ptr(objects[i]), device_ptr(objects[i]), 1024, 3, 1}, stream);
  group.move_to(Side::Host);
  EXPECT_EQ((Bytes{objects[0][0], objects[1][0], objects[8][5], objects[599][1023]}), (Bytes{7, 2, 7, 7}));
  EXPECT_EQ(traffic.up(), copies() ? 599 * kib : 0);
  EXPECT_EQ(traffic.down(), traffic.up());
}

TEST_P(Groups, NeverReuseAnObjectThatWorkMayStillWrite) {
  constexpr std::size_t rest_of_the_chunk = 192 * kib;
  Group group({.kind = GetParam()});
  const OwnedStream late;
  const OwnedStream prompt;
  group.allocate<char>(1);
  auto* const object = group.allocate<std::uint8_t>(rest_of_the_chunk);
  stall(late);
  device_set(device_ptr(object), 100, 2, late);
  group.release(object);
  ASSERT_EQ(group.allocate<std::uint8_t>(rest_of_the_chunk), object);
  device_set(device_ptr(object), 100, 3, prompt);
  prompt.wait();
  EXPECT_EQ(peek(device_ptr(object), 100), Bytes(100, 3));
}

TEST_P(Groups, ANewObjectIsCurrentOnTheHostWhateverWasThereBefore) {
  Group group({.kind = GetParam()});
  group.allocate<char>(1);
  group.move_to(Side::Device);
  auto* const neighbour = group.allocate<std::uint8_t>(1);
  *neighbour = 4;
  EXPECT_EQ(peek(on_device(neighbour, 1, Access::Read).data(), 1), Bytes{4});

  auto* const dead = group.allocate<std::uint8_t>(192 * kib);
  fill(on_device(dead, 1, Access::Write).data(), 1, std::uint8_t{7});
  group.release(dead);
  ASSERT_EQ(group.allocate<std::uint8_t>(192 * kib), dead);
  *dead = 5;
  EXPECT_EQ(on_host(dead, 1, Access::Read)[0], 5);
}

TEST(Group, RandomObjectsNeverOverlapAndTheGroupStaysSmall) {
  Group group({.kind = AllocKind::HostOnly, .page_size = 1024});
  std::mt19937 random(1);
  std::map<const char*, std::size_t> live;
  std::vector<const char*> order;
  for (int i = 0; i < 30000; ++i) {
    if (order.size() == 300) {
      std::swap(order[random() % order.size()], order.back());
      group.release(order.back());
      live.erase(order.back());
      order.pop_back();
    }
    const std::size_t bytes = 1 + (random() % (random() % 8 == 0 ? 5000 : 300));
    const std::size_t alignment = std::size_t{1} << (random() % 9);
    const char* const object = order.emplace_back(group.allocate<char>(bytes, alignment));
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(object) % alignment, 0U);
    ASSERT_TRUE(bytes > 1024 || page_of(object, group) == page_of(object + bytes - 1, group));
    const auto placed = live.emplace(object, bytes).first;
    ASSERT_TRUE(placed == live.begin() || std::prev(placed)->first + std::prev(placed)->second <= object);
    ASSERT_TRUE(std::next(placed) == live.end() || object + bytes <= std::next(placed)->first);
  }
  EXPECT_LT(manager().stats().live_bytes, mib);
  for (const char* object : order) group.release(object);
  EXPECT_EQ(group.pages() + manager().debug_count(), 0U);
}

TEST(Group, RefusesWhatIsNotItsOwn) {
  Group group({.label = "cells"});
  Group other;
  int* const first = group.allocate<int>(4);
  EXPECT_TRUE(throws<InvalidPointer>([&] { group.release(first + 1); }, {"'cells'"}));
  EXPECT_TRUE(throws<InvalidPointer>([&] { other.release(first); }));
  const Warnings warnings;
  manager().release(first);
  EXPECT_TRUE(mentions(warnings.lines().at(0), {"'cells'", "Group"}));
  group.release(nullptr);
  group.release(first);
  EXPECT_TRUE(throws<InvalidPointer>([&] { group.release(first); }));
  EXPECT_TRUE(throws<Error>([] { Group({.page_size = 1000}); }, {"page size 1000"}));
  EXPECT_TRUE(throws<Error>([&] { group.allocate<int>(1, 48); }, {"alignment 48"}));
  EXPECT_TRUE(throws<OutOfMemory>([&] { group.allocate<char>(~std::size_t{0}); }));
  EXPECT_TRUE(throws<Error>([&] { group.move_to(64); }, {"no device 64"}));
}

TEST(Group, TakesPagesOfAnySmallSize) {
  for (const std::size_t page_size : {1U, 8U, 128U}) {
    Group group({.page_size = page_size});
    std::vector<std::uint8_t*> objects;
    for (std::uint8_t size = 1; size < 200; ++size)
      std::fill_n(objects.emplace_back(group.allocate<std::uint8_t>(size)), size, size);
    group.release(objects[10]);
    group.move_to(Side::Device);
    for (const std::uint8_t size : Bytes{1, 7, 128, 199})
      EXPECT_EQ(peek(device_ptr(objects[size - 1U]), size), Bytes(size, size));
    group.clear();
    group.allocate<char>(300);
    EXPECT_EQ(group.pages(), (300 + page_size - 1) / page_size);
  }
}

TEST(Group, MergesAdjacentPagesAndGoesToAnyDevice) {
  if (!on_backend("sim")) GTEST_SKIP();
  with_config({.sim_devices = 2}, [] {
    Group managed({.kind = AllocKind::Unified, .page_size = 4096});
    Group mirrored;
    for (int i = 0; i < 4000; ++i) managed.allocate<char>(64);
    for (int i = 0; i < 100000; ++i) mirrored.allocate<char>(64);
    managed.move_to(Side::Device);
    const OwnedStream stream;
    bool over = false;
    stream.enqueue([&] { over = true; });
    managed.move_to(1);
    EXPECT_TRUE(over) << "with no stream, it follows all work";
    EXPECT_EQ(sim::calls(sim::Call::Hint), 2U);
    mirrored.move_to(0);
    EXPECT_EQ(sim::calls(sim::Call::Copy), 1U);
    EXPECT_TRUE(throws<Error>([&] { mirrored.move_to(1); }, {"mirror is on device 0"}));
  });
}

TEST(Advice, StaysOnItsBlockAndEndsWithIt) {
  if (!on_backend("sim")) GTEST_SKIP();
  using Advices = std::vector<Advice>;
  std::vector<Array<char>> blocks;
  for (int i = 0; i < 3; ++i) blocks.emplace_back(100, AllocOptions{.kind = AllocKind::Unified});
  const char* const middle = blocks[1].data();
  advise(blocks[1], Advice::PreferHost);
  advise(middle + 50, 1, Advice::PreferDevice);
  advise(blocks[1], Advice::ReadMostly);
  EXPECT_EQ(sim::advice_at(middle), (Advices{Advice::PreferDevice, Advice::ReadMostly}));
  EXPECT_EQ(sim::advice_at(&blocks[0][99]), Advices());
  EXPECT_EQ(sim::advice_at(blocks[2].data()), Advices());
  blocks[1].reset();
  EXPECT_EQ(sim::advice_at(middle), Advices());

  Group group({.kind = AllocKind::Unified});
  const char* const early = group.allocate<char>(1);
  group.advise(Advice::AccessedByHost);
  EXPECT_EQ(sim::advice_at(early), Advices{Advice::AccessedByHost});
  EXPECT_EQ(sim::advice_at(group.allocate<char>(4 * mib)), Advices{Advice::AccessedByHost});
  group.clear();
  EXPECT_EQ(sim::advice_at(early), Advices());
}

TEST(Advice, IsCheckedButIgnoredByOtherKinds) {
  const Array<int> array(10);
  EXPECT_NO_THROW(advise(array, Advice::ReadMostly));
  EXPECT_TRUE(
      throws<InvalidPointer>([&] { advise(array.data(), 11, Advice::ReadMostly); }, {"past its end"}));
  EXPECT_TRUE(throws<Error>([&] { advise(array, Advice::PreferDevice, 99); }, {"no device 99"}));
}

TEST(Advice, PrefetchCanBeTurnedOffAndSyncsStillWait) {
  if (!on_backend("sim")) GTEST_SKIP();
  with_config({.prefetch = false}, [] {
    Array<std::uint8_t> array(10, {.kind = AllocKind::Unified});
    const OwnedStream stream;
    array.to_device(stream);
    device_set(array.data(), 10, 4, stream);
    array.to_host();
    EXPECT_EQ(array[9], 4);
    EXPECT_EQ(sim::calls(sim::Call::Hint), 0U);
  });
}

}  // namespace
}  // namespace twinmem::test
