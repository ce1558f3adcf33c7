#include <algorithm>
#include <array>
#include <limits>
#include <random>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

std::uintptr_t address(const void* ptr) { return reinterpret_cast<std::uintptr_t>(ptr); }

class Registry : public EachKind {};
INSTANTIATE_TEST_SUITE_P(, Registry, two_sided_kinds, kind_name);

TEST_P(Registry, AnyAddressOnEitherSideNamesTheBlockAndKeepsItsOffset) {
  for (const std::size_t bytes :
       {std::size_t{1}, std::size_t{300}, 5 * kib, 32 * kib, (32 * kib) + 1, (9 * mib) + 7}) {
    Array<std::uint8_t> array(bytes, options());
    std::uint8_t* const device = array.device_data();
    ASSERT_NE(device, nullptr);
    EXPECT_EQ(device != array.data(), copies());
    for (const std::size_t offset : {std::size_t{0}, bytes / 3, bytes / 2, bytes - 1}) {
      for (std::uint8_t* const ptr : {array.data() + offset, device + offset}) {
        EXPECT_EQ(device_ptr(ptr), device + offset);
        EXPECT_EQ(host_ptr(ptr), array.data() + offset);
        const Block block = manager().find(ptr).value_or(Block{});
        EXPECT_EQ(block.host, array.data());
        EXPECT_EQ(block.bytes, bytes);
        EXPECT_EQ(block.kind, GetParam());
      }
    }
    EXPECT_FALSE(manager().find(array.data() + bytes));
    array.reset();
    EXPECT_FALSE(manager().find(device));
  }
}

TEST_P(Registry, HonoursAlignmentOnBothSides) {
  for (const std::size_t alignment : {std::size_t{1}, 4 * kib, 16 * kib, 64 * kib, 2 * mib}) {
    std::vector<Array<char>> arrays;
    for (const std::size_t bytes : {1U, 1U, 4097U, 4097U, 9000U, 9000U, 100000U}) {
      const Array<char>& array =
          arrays.emplace_back(bytes, AllocOptions{.kind = GetParam(), .alignment = alignment});
      EXPECT_EQ(address(array.data()) % alignment, 0U);
      EXPECT_EQ(address(array.device_data()) % alignment, 0U);
      EXPECT_EQ(device_ptr(&array[bytes - 1]), array.device_data() + bytes - 1);
    }
  }
}

TEST_P(Registry, CountsEachDistinctCopyAsRequested) {
  const Stats before = manager().stats();
  Array<char> array(1000, options());
  EXPECT_EQ(manager().debug_count(), 1U);
  EXPECT_EQ(manager().stats().live_bytes - before.live_bytes, copies() ? 2000U : 1000U);
  EXPECT_GE(manager().stats().peak_bytes, manager().stats().live_bytes);
  EXPECT_GE(manager().stats().reserved_bytes, manager().stats().live_bytes);
  array.reset();
  EXPECT_EQ(manager().stats().live_bytes, before.live_bytes);
}

TEST_P(Registry, ClassifiesBothSides) {
  const Array<int> array(10, options());
  MemoryType host = MemoryType::Pinned;
  if (GetParam() == AllocKind::Unified) host = MemoryType::Unified;
  if (GetParam() == AllocKind::HostAligned || GetParam() == AllocKind::System || !discrete())
    host = MemoryType::Pageable;
  EXPECT_EQ(classify(&array[3]), host);
  EXPECT_EQ(classify(array.device_data() + 3), copies() ? MemoryType::Device : host);
}

TEST(Lookup, UnknownAndNullPointersGiveNothing) {
  int local = 0;
  EXPECT_EQ(device_ptr(&local), nullptr);
  EXPECT_EQ(manager().host_ptr(nullptr), nullptr);
  EXPECT_FALSE(manager().find(reinterpret_cast<void*>(~std::uintptr_t{0})));  // NOLINT(*-int-to-ptr)
  EXPECT_EQ(classify(&local), MemoryType::Pageable);
  EXPECT_EQ(classify(nullptr), MemoryType::Null);
}

TEST(Lookup, StaysRightWhileMemoryIsRecutForOtherSizes) {
  std::mt19937 random(1);
  std::vector<Array<char>> live(200);
  for (int step = 0; step < 5000; ++step) {
    const std::size_t bytes = 1 + (random() % (std::size_t{64} << (random() % 12)));
    live[random() % live.size()] = Array<char>(bytes, {.kind = AllocKind::HostOnly});
    const Array<char>& probe = live[random() % live.size()];
    if (probe.empty()) continue;
    const Block block = manager().find(&probe[random() % probe.size()]).value_or(Block{});
    ASSERT_EQ(block.host, probe.data());
    ASSERT_EQ(block.bytes, probe.size());
  }
}

TEST(OneSidedBlocks, HaveNoOtherAddressAndCannotBeSynced) {
  Array<int> device(4, {.kind = AllocKind::Device, .label = "flux"});
  Array<int> host(4, {.kind = AllocKind::HostOnly});
  EXPECT_EQ(device.device_data(), device.data());
  EXPECT_EQ(host_ptr(device.data()), nullptr);
  EXPECT_EQ(host.device_data(), nullptr);
  EXPECT_TRUE(throws<InvalidPointer>([&] { device.to_host(); }, {"to_host", "'flux'", "Device"}));
  EXPECT_TRUE(throws<InvalidPointer>([&] { host.to_device(); }, {"HostOnly"}));
  EXPECT_TRUE(throws<InvalidPointer>([&] { host.prefetch(Side::Device); }));
}

TEST(Labels, AreCopiedAndStayText) {
  std::string label = "rho {} %s \"0\"";
  const Array<int> array(4, {.label = label});
  const std::string original = std::exchange(label, "changed");
  EXPECT_EQ(manager().label(&array[2]), original);
  EXPECT_TRUE(throws<InvalidPointer>([&] { to_device(array.data(), 5); }, {original}));
  EXPECT_EQ(manager().label(Array<int>(4).data()), "");
}

TEST(Sizes, ZeroElementsAreNullAndAcceptedEverywhere) {
  auto* const none = manager().allocate<double>(0);
  EXPECT_EQ(none, nullptr);
  const Warnings warnings;
  to_device(none, 0);
  to_host(none, 0);
  prefetch(none, 0, Side::Device);
  manager().adopt(nullptr, 0);
  mark_modified(none, 0, Side::Host);
  fill(none, 0, 1.0);
  EXPECT_EQ(on_device(none, 0, Access::Read).data(), nullptr);
  EXPECT_TRUE(on_host(none, 0, Access::Write).empty());
  manager().release(none);
  EXPECT_TRUE(warnings.lines().empty());
}

TEST(Sizes, OverflowIsRefusedAndChangesNothing) {
  constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
  const Stats before = manager().stats();
  EXPECT_TRUE(throws<OutOfMemory>([] { manager().allocate<double>((most / 8) + 2); }, {"overflows"}));
  EXPECT_TRUE(throws<OutOfMemory>([] { manager().allocate<char>(most); }));
  EXPECT_TRUE(throws<OutOfMemory>([] { manager().allocate<char>(most - 100, {.alignment = 4096}); }));
  EXPECT_TRUE(throws<OutOfMemory>([] { manager().allocate<char>(1, {.alignment = (most / 2) + 1}); }));
  EXPECT_TRUE(throws<OutOfMemory>([] { manager().allocate<char>(std::size_t{1} << 50U); }, {"1 PiB"}));
  EXPECT_EQ(manager().stats().live_bytes, before.live_bytes);
  EXPECT_EQ(manager().debug_count(), 0U);
}

TEST(Options, BadOnesAreNamed) {
  EXPECT_TRUE(
      throws<Error>([] { manager().allocate<int>(1, {.label = "u", .alignment = 48}); }, {"'u'", "48"}));
  EXPECT_TRUE(throws<Error>([] { manager().allocate<int>(1, {.device = 99}); }, {"no device 99"}));
  EXPECT_TRUE(throws<Error>([] { set_device(-1); }, {"no device -1"}));
  EXPECT_TRUE(
      throws<Error>([] { manager().allocate<int>(1, {.kind = AllocKind::Device, .mirror = Mirror::Lazy}); }));
}

TEST(Release, OfABadPointerWarnsOnceAndChangesNothing) {
  auto* const block = manager().allocate<int>(10, {.label = "two\nlines"});
  int local = 0;
  const Warnings warnings;
  manager().release(block + 1);
  manager().release(&local);
  EXPECT_EQ(manager().debug_count(), 1U);
  manager().release(device_ptr(block));
  manager().release(block);
  ASSERT_EQ(warnings.lines().size(), 3U);
  EXPECT_TRUE(mentions(warnings.lines()[0], {"'two lines'", "4 B into", "first byte"}));
  EXPECT_TRUE(mentions(warnings.lines()[2], {"released already"}));
  EXPECT_EQ(manager().debug_count(), 0U);
}

TEST(ArrayOwner, MovesItsBlockAndReleasesItOnce) {
  const Warnings warnings;
  {
    Array<int> first(8);
    const int* const data = first.data();
    Array<int> second = std::move(first);
    Array<int> third(3);
    third = std::move(second);
    EXPECT_EQ(third.data(), data);
    EXPECT_EQ(third.size(), 8U);
    EXPECT_EQ(manager().debug_count(), 1U);
  }
  EXPECT_EQ(manager().debug_count(), 0U);
  EXPECT_TRUE(warnings.lines().empty());
}

TEST(Finalize, ReportsLeaksAndLeavesThemUsable) {
  Array<std::uint8_t> array(64, {.label = "kept"});
  const Warnings warnings;
  finalize();
  ASSERT_EQ(warnings.lines().size(), 1U);
  EXPECT_TRUE(mentions(warnings.lines()[0], {"1 block", "'kept'"}));
  std::ranges::fill(array, 7);
  array.to_device();
  EXPECT_EQ(peek(array.device_data(), 64), Bytes(64, 7));
  array.reset();
  finalize();
  finalize();
  EXPECT_EQ(warnings.lines().size(), 1U);
  EXPECT_EQ(manager().stats().reserved_bytes, 0U);
}

TEST(Initialize, SetsTheDefaultKindAndRefusesASecondOpinion) {
  with_config({.kind = AllocKind::Mapped}, [] {
    const Array<int> array(1);
    EXPECT_EQ(manager().find(array.data()).value_or(Block{}).kind, AllocKind::Mapped);
    EXPECT_FALSE(manager().using_unified_memory());
    initialize({.kind = AllocKind::Mapped});
    EXPECT_TRUE(throws<Error>([] { initialize({}); }, {"already running"}));
  });
}

TEST(Initialize, SaysWhenTheDefaultIsManagedMemory) {
  with_config({.kind = AllocKind::Unified}, [] { EXPECT_EQ(manager().using_unified_memory(), discrete()); });
}

}  // namespace
}  // namespace twinmem::test
