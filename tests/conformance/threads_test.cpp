#include <algorithm>
#include <array>
#include <atomic>
#include <barrier>
#include <random>
#include <thread>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

void on_threads(unsigned count, const std::function<void(unsigned)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (unsigned i = 0; i < count; ++i) threads.emplace_back(work, i);
}

TEST(Threads, AllocateSyncAndReleaseEachOthersBlocks) {
  std::array<std::atomic<std::uint8_t*>, 8> shelf = {};
  on_threads(4, [&](unsigned seed) {
    std::mt19937 random(seed);
    OwnedStream stream;
    for (int step = 0; step < 300; ++step) {
      if (step % 100 == 99) stream = OwnedStream();
      if (step % 128 == 127) manager().trim();
      const std::size_t bytes = 1 + (random() % (std::size_t{256} << (random() % 9)));
      const Stream on = step % 2 == 0 ? Stream(stream) : Stream(stream.native());
      auto* const block = manager().allocate<std::uint8_t>(bytes, {.label = "shared", .stream = on});
      const auto value = static_cast<std::uint8_t>(random());
      device_set(device_ptr(block), bytes, value, on);
      to_host(block, bytes, on);
      on.wait();
      EXPECT_TRUE(host_bytes(block, bytes) == Bytes(bytes, value));
      manager().release(shelf.at(random() % shelf.size()).exchange(block), step % 3 == 0 ? Stream() : on);
    }
  });
  for (auto& block : shelf) manager().release(block);
  EXPECT_EQ(manager().debug_count(), 0U);
  EXPECT_EQ(manager().stats().live_bytes, 0U);
}

TEST(Threads, ALookupThatRacesWithAReleaseIsNeverMixedUp) {
  std::atomic<const char*> latest = nullptr;
  std::atomic<bool> finished = false;
  on_threads(3, [&](unsigned role) {
    while (role != 0 && !finished) {
      const char* const ptr = latest.load(std::memory_order_relaxed);
      const std::optional<Block> block = manager().find(ptr);
      if (!block) continue;
      const bool on_host = block->kind == AllocKind::HostOnly;
      ASSERT_EQ(block->bytes, on_host ? 300U : 400U);
      ASSERT_EQ(on_host ? block->device : block->host, nullptr);
      ASSERT_EQ(on_host ? block->host : block->device, ptr);
    }
    if (role != 0) return;
    for (int step = 0; step < 20000; ++step) {
      const bool on_host = step % 2 == 0;
      const Array<char> array(on_host ? 300 : 400,
                              {.kind = on_host ? AllocKind::HostOnly : AllocKind::Device});
      latest.store(array.data(), std::memory_order_relaxed);
    }
    finished = true;
  });
}

TEST(Threads, ShareOneBlockAndOneSmallBudget) {
  with_config({.device_budget = 512 * kib}, [] {
    constexpr std::size_t slice = 16 * kib;
    constexpr unsigned threads = 4;
    std::vector<Array<std::uint8_t>> arrays;
    for (int i = 0; i < 16; ++i) {
      std::ranges::fill(arrays.emplace_back(threads * slice, AllocOptions{.mirror = Mirror::Evictable}), 0);
    }
    on_threads(threads, [&](unsigned thread) {
      const OwnedStream stream;
      for (std::size_t step = 0; step < 10 * arrays.size(); ++step) {
        std::uint8_t* const part =
            &arrays[(step + (std::size_t{thread} * 3)) % arrays.size()][thread * slice];
        const auto access = on_device(part, slice, Access::ReadWrite, stream);
        launch({access.data(), access.data(), slice, 1, 1}, stream);
      }
    });
    for (auto& array : arrays)
      EXPECT_EQ(std::ranges::count(on_host(array, Access::Read), 10), threads * slice);
  });
}

TEST(Threads, ThatGrowAPoolTogetherBothGetWhatFits) {
  with_config({.device_budget = 64 * mib}, [] {
    const Array<char> most(62 * mib, {.kind = AllocKind::Device});
    for (int round = 0; round < 200; ++round) {
      std::barrier together(2);
      on_threads(2, [&](unsigned) {
        together.arrive_and_wait();
        Array<char> last;
        EXPECT_NO_THROW(last = Array<char>(64 * kib, {.kind = AllocKind::Device}));
        together.arrive_and_wait();
      });
      manager().trim();
    }
  });
}

TEST(Threads, OneThatWaitsForItsSliceDoesNotHoldUpAnother) {
  if (!discrete()) GTEST_SKIP();
  Array<std::uint8_t> array(200);
  std::atomic<bool> other_is_done = false;
  const OwnedStream gated;
  const OwnedStream free;
  array.to_device();
  {
    const auto access = on_device(array.data(), 100, Access::Write, gated);
    device_set(access.data(), 100, 1, gated);
    gated.enqueue([&] { other_is_done.wait(false); });
  }
  const std::jthread waiter([&] { EXPECT_EQ(on_host(array.data(), 100, Access::Read)[0], 1); });
  for (int i = 0; i < 2000; ++i) {
    EXPECT_NE(on_device(&array[100], 100, Access::Write, free).data(), nullptr);
    std::this_thread::yield();
  }
  other_is_done = true;
  other_is_done.notify_all();
}

TEST(Threads, NeverRunOutOfABudgetThatTheyFit) {
  with_config({.device_budget = mib}, [] {
    on_threads(4, [](unsigned) {
      for (int i = 0; i < 3000; ++i) ASSERT_NO_THROW(Array<char>(256 * kib, {.kind = AllocKind::Device}));
    });
  });
}

/// Runs `wait` on a thread that a gate on `stream` holds up, and `meanwhile` on this one.
void while_waiting(Stream stream, const std::function<void()>& before, const std::function<void()>& wait,
                   const std::function<void()>& meanwhile) {
  std::atomic<bool> reached = false;
  std::atomic<bool> open = false;
  stream.enqueue([&] {
    reached = true;
    reached.notify_all();
    open.wait(false);
  });
  before();
  std::jthread waiter(wait);
  reached.wait(false);
  meanwhile();
  open = true;
  open.notify_all();
  waiter.join();
  stream.wait();
}

TEST(Threads, OneThatWaitsForTheDeviceOrToCopyPageableMemoryLeavesTheBlockFree) {
  if (!discrete()) GTEST_SKIP();
  Array<std::uint8_t> array(200, {.kind = AllocKind::HostAligned});
  const OwnedStream gated;
  const auto use_the_rest = [&] { EXPECT_TRUE(is_current(&array[100], 100, Side::Host)); };
  while_waiting(gated, [] {}, [&] { to_device(array.data(), 100, gated); }, use_the_rest);
  while_waiting(
      gated, [&] { mark_modified(array.data(), 100, Side::Device); },
      [&] { on_host(array.data(), 100, Access::Read); }, use_the_rest);
}

TEST(Threads, AHostAccessAlsoWaitsForWorkThatCameWhileItWaited) {
  if (!on_backend("sim")) GTEST_SKIP() << "it needs to know that the waiter has started";
  Array<std::uint8_t> array(200);
  const OwnedStream gated;
  const OwnedStream other;
  while_waiting(
      gated, [&] { static_cast<void>(on_device(array.data(), 100, Access::Write, gated)); },
      [&] { EXPECT_EQ(on_host(array, Access::Read)[199], 6); },
      [&] { device_set(on_device(&array[100], 100, Access::Write, other).data(), 100, 6, other); });
}

}  // namespace
}  // namespace twinmem::test
