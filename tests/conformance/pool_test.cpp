#include <algorithm>
#include <array>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

constexpr AllocKind device_only = AllocKind::Device;

std::uint8_t* allocate(std::size_t bytes, AllocKind kind, Stream stream = {}) {
  return manager().allocate<std::uint8_t>(bytes, {.kind = kind, .stream = stream});
}

/// A block that a slow kernel on `stream` is still going to overwrite.
std::uint8_t* busy_block(std::size_t bytes, AllocKind kind, Stream stream) {
  std::uint8_t* const block = allocate(bytes, kind, stream);
  stall(stream);
  device_set(device_ptr(block), bytes, 0xAA, stream);
  return block;
}

/// Fills new blocks on `stream` at once, and checks that no earlier work reaches them later.
void expect_new_blocks_are_safe(std::size_t bytes, int count, AllocKind kind, const OwnedStream& stream) {
  std::vector<Array<std::uint8_t>> blocks;
  for (int i = 0; i < count; ++i) {
    Array<std::uint8_t>& block = blocks.emplace_back(bytes, AllocOptions{.kind = kind, .stream = stream});
    device_set(block.device_data(), bytes, 1, stream);
  }
  stream.wait();
  for (const auto& block : blocks) EXPECT_TRUE(peek(block.device_data(), bytes) == Bytes(bytes, 1));
}

TEST(Reuse, TheSameStreamGetsItsDeviceBlockBackWithoutWaiting) {
  const OwnedStream owned;
  for (const Stream stream : {Stream(owned), Stream(owned.native())}) {
    for (const std::size_t bytes : {std::size_t{100}, mib}) {
      manager().trim();
      std::uint8_t* const first = busy_block(bytes, device_only, stream);
      manager().release(first, stream);
      std::uint8_t* const second = allocate(bytes, device_only, stream);
      EXPECT_EQ(second, first);
      manager().release(second, stream);
    }
  }
}

TEST(Reuse, NoOtherStreamGetsABlockBeforeItsWorkIsOver) {
  for (const std::size_t bytes : {8 * kib, mib}) {
    for (const int release_on : {0, 1, 2}) {
      manager().trim();
      const OwnedStream slow;
      const OwnedStream fast;
      const std::array<Stream, 3> streams = {slow, slow.native(), Stream()};
      manager().release(busy_block(bytes, device_only, slow),
                        streams.at(static_cast<std::size_t>(release_on)));
      expect_new_blocks_are_safe(bytes, bytes == mib ? 4 : 20, device_only, fast);
    }
  }
}

TEST(Reuse, BlocksReleasedWithNoStreamComeBackOnlyAfterAllWork) {
  manager().trim();
  const OwnedStream slow;
  const OwnedStream fast;
  for (std::uint8_t* block : {busy_block(mib, device_only, slow), busy_block(mib, device_only, slow)})
    manager().release(block);
  const std::size_t slabs = manager().stats().upstream_allocations;
  expect_new_blocks_are_safe(mib, 2, device_only, fast);
  EXPECT_EQ(manager().stats().upstream_allocations, slabs);
}

TEST(Reuse, BlocksMergedForOneStreamStillMakeAThirdWait) {
  with_config({.device_budget = 2 * mib}, [] {
    const OwnedStream a;
    const OwnedStream b;
    const OwnedStream c;
    manager().release(allocate(2 * mib, device_only));
    manager().trim();
    std::uint8_t* const lower = busy_block(mib, device_only, a);
    std::uint8_t* const upper = busy_block(mib, device_only, a);
    manager().release(lower, a);
    manager().release(upper, a);
    manager().release(allocate(2 * mib, device_only, b), b);
    expect_new_blocks_are_safe(2 * mib, 1, device_only, c);
  });
}

TEST(Reuse, ABlockReleasedUnusedKeepsTheWorkThatItInherited) {
  manager().trim();
  const OwnedStream slow;
  const OwnedStream fast;
  manager().release(busy_block(mib, device_only, slow), slow);
  manager().release(allocate(mib, device_only, slow), fast);
  expect_new_blocks_are_safe(mib, 4, device_only, fast);
}

TEST(Reuse, HostVisibleMemoryWaitsForTheHostEvenOnTheSameStream) {
  manager().trim();
  const OwnedStream stream;
  manager().release(busy_block(mib, AllocKind::Mapped, stream), stream);
  std::vector<Array<std::uint8_t>> blocks;
  for (int i = 0; i < 4; ++i) {
    std::ranges::fill(blocks.emplace_back(mib, AllocOptions{.kind = AllocKind::Mapped, .stream = stream}), 1);
  }
  stream.wait();
  for (const auto& block : blocks) EXPECT_TRUE(host_bytes(block.data(), mib) == Bytes(mib, 1));
}

TEST(Reuse, WaitsForTheLibrarysOwnCopyOnAnotherStream) {
  manager().trim();
  const OwnedStream slow;
  const OwnedStream fast;
  std::uint8_t* const block = allocate(mib, AllocKind::HostPinned);
  std::fill_n(block, mib, 0xAA);
  stall(slow);
  to_device(block, mib, slow);
  manager().release(block, fast);
  expect_new_blocks_are_safe(mib, 4, device_only, fast);
}

TEST(Trim, WaitsForPendingWorkBeforeItFreesMemory) {
  manager().trim();
  const OwnedStream stream;
  std::uint8_t* const block = busy_block(mib, device_only, stream);
  bool finished = false;
  stream.enqueue([&] { finished = true; });
  manager().release(block, stream);
  manager().trim();
  EXPECT_TRUE(finished);
  EXPECT_EQ(manager().stats().reserved_bytes, 0U);
}

TEST(Growth, NothingIsReservedAtStartAndLittleForOneSmallArray) {
  with_config({}, [] {
    EXPECT_EQ(manager().stats().reserved_bytes, 0U);
    const Array<char> array(mib);
    EXPECT_LE(manager().stats().reserved_bytes, 4 * mib);
  });
}

TEST(Growth, ATimeLoopMakesNoDriverCallAfterItsFirstSteps) {
  const OwnedStream owned;
  for (const Stream stream : {Stream(owned), Stream(owned.native()), Stream()}) {
    manager().trim();
    std::size_t settled = 0;
    for (int step = 0; step < 30; ++step) {
      if (step == 5) settled = manager().stats().upstream_allocations;
      std::vector<std::uint8_t*> temporaries;
      for (const std::size_t bytes : {kib, 300 * kib, 3 * mib}) {
        for (const AllocKind kind : {device_only, AllocKind::HostPinned})
          temporaries.push_back(allocate(bytes, kind, stream));
      }
      stall(owned, 300);
      for (std::uint8_t* temporary : temporaries) manager().release(temporary, stream);
    }
    EXPECT_EQ(manager().stats().upstream_allocations, settled);
  }
}

TEST(Growth, ManyShortLivedStreamsDoNotGrowThePool) {
  manager().trim();
  for (int i = 0; i < 200; ++i) {
    const OwnedStream stream;
    manager().release(allocate(64 * kib, device_only, stream.native()), stream.native());
  }
  EXPECT_LE(manager().stats().reserved_bytes, 4 * mib);
}

TEST(Budget, TrimsAndTriesTheExactSizeBeforeItFailsByName) {
  if (!discrete()) GTEST_SKIP();
  with_config({.device_budget = 8 * mib}, [] {
    for (int i = 0; i < 3; ++i) manager().release(allocate(2 * mib, device_only));
    const Array<char> large(7 * mib, {.kind = device_only, .label = "large"});
    const Array<char> rest(mib, {.kind = device_only});
    const Stats before = manager().stats();
    EXPECT_EQ(before.reserved_bytes, 8 * mib);
    EXPECT_TRUE(throws<OutOfMemory>([] { manager().allocate<char>(mib, {.label = "extra"}); },
                                    {"1 MiB", "'extra'", "TWINMEM_DEVICE_BUDGET", "'large' (7 MiB"}));
    EXPECT_EQ(manager().stats().live_bytes, before.live_bytes);
    EXPECT_EQ(manager().debug_count(), 2U);
  });
}

TEST(Budget, PastThePinnedOneDefaultBlocksBecomePageableAndAreCounted) {
  if (!discrete()) GTEST_SKIP();
  with_config({.pinned_budget = 2 * mib}, [] {
    const Array<std::uint8_t> pinned(2 * mib);
    Array<std::uint8_t> pageable(mib);
    EXPECT_EQ(classify(pinned.data()), MemoryType::Pinned);
    EXPECT_EQ(manager().find(pageable.data()).value_or(Block{}).kind, AllocKind::HostAligned);
    EXPECT_EQ(classify(pageable.data()), MemoryType::Pageable);
    EXPECT_EQ(manager().stats().pinned_fallbacks, 1U);
    std::ranges::fill(pageable, 3);
    pageable.to_device();
    EXPECT_TRUE(peek(pageable.device_data(), mib) == Bytes(mib, 3));
    const std::size_t live = manager().stats().live_bytes;
    EXPECT_TRUE(throws<OutOfMemory>([] { allocate(mib, AllocKind::HostPinned); }, {"TWINMEM_PINNED_BUDGET"}));
    EXPECT_EQ(manager().stats().live_bytes, live);
  });
}

TEST(Budgets, LetAResizeFallBackToPageableMemoryOnlyForTheDefaultKind) {
  if (!discrete()) GTEST_SKIP();
  with_config({.pinned_budget = 4 * mib}, [] {
    Array<std::uint8_t> asked(100, {.kind = AllocKind::HostPinned}), by_default(100);
    EXPECT_THROW(asked.resize(8 * mib), OutOfMemory);
    EXPECT_EQ(manager().find(asked.data())->kind, AllocKind::HostPinned);
    by_default.resize(8 * mib);
    EXPECT_EQ(manager().find(by_default.data())->kind, AllocKind::HostAligned);
  });
}

}  // namespace
}  // namespace twinmem::test
