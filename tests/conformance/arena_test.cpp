#include <algorithm>
#include <thread>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

struct alignas(64) Line {
  std::array<char, 64> bytes;
};

TEST(Arena, HostThreadsGetDistinctMemoryUntilItIsExactlyFull) {
  for (const AllocKind kind : {AllocKind::Device, AllocKind::Mapped}) {
    Arena arena(400 * 24, {.kind = kind});
    std::vector<double*> taken(400);
    std::vector<std::jthread> threads;
    for (std::size_t thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, thread, ref = arena.ref()] {
        for (std::size_t i = thread; i < taken.size(); i += 4) taken[i] = ref.allocate<double>(3);
      });
    }
    threads.clear();
    std::ranges::sort(taken);
    for (std::size_t i = 0; i < taken.size(); ++i) ASSERT_EQ(taken[i], taken[0] + (3 * i));
    EXPECT_EQ(manager().label(taken.back() + 2), "Arena");
    EXPECT_FALSE(arena.exhausted());
    EXPECT_EQ(arena.ref().allocate<char>(1), nullptr);
    EXPECT_TRUE(arena.exhausted());
  }
}

TEST(Arena, AFailedRequestTakesNothingAndCannotWrap) {
  Arena arena(1001);
  const ArenaRef ref = arena.ref();
  EXPECT_EQ(ref.allocate<char>(0), nullptr);
  EXPECT_FALSE(arena.exhausted());
  const char* const first = ref.allocate<char>(1);
  for (const std::size_t count : {std::size_t{125}, std::size_t{1} << 61U, ~std::size_t{0}}) {
    for (int i = 0; i < 10; ++i) EXPECT_EQ(ref.allocate<double>(count), nullptr);
  }
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(ref.allocate<Line>(1)) % 64, 0U);
  EXPECT_EQ(ref.allocate<char>(874), nullptr);
  EXPECT_EQ(ref.allocate<char>(873), first + 128);
  EXPECT_EQ(arena.high_water(), 1001U);
  EXPECT_EQ(ArenaRef().allocate<int>(1), nullptr);
  EXPECT_EQ(Arena(0).ref().allocate<int>(1), nullptr);
  EXPECT_TRUE(throws<OutOfMemory>([] { Arena(~std::size_t{0}); }));
  EXPECT_TRUE(throws<Error>([] { Arena(1, {.kind = AllocKind::HostPinned}); }, {"kind"}));
}

TEST(Arena, ResetsInStreamOrderAndKeepsItsHighWaterMark) {
  Arena arena(1000 * 32);
  Array<void*> results(1500, {.kind = AllocKind::Mapped});
  const OwnedStream stream;
  const auto served = [&](std::size_t count) {
    std::vector<void*> taken(results.begin(), results.begin() + count);
    std::erase(taken, nullptr);
    std::ranges::sort(taken);
    EXPECT_EQ(std::ranges::adjacent_find(taken), taken.end());
    return taken.size();
  };
  stall(stream);
  take_from({arena.ref(), results.data(), 600, 32}, stream);
  arena.reset(stream);
  take_from({arena.ref(), results.data(), 500, 32}, stream);
  EXPECT_FALSE(arena.exhausted(stream));
  EXPECT_EQ(served(500), 500U);
  EXPECT_EQ(arena.high_water(), 600U * 32);

  stall(stream);
  take_from({arena.ref(), results.data(), 500, 32}, stream);
  arena.reset();
  take_from({arena.ref(), results.data(), 1500, 24}, stream);
  EXPECT_TRUE(arena.exhausted());
  EXPECT_EQ(served(1500), 1333U);
  EXPECT_NE(arena.ref().allocate<char>(8), nullptr) << "what the failed requests left is still there";
  arena.reset(stream);
  EXPECT_FALSE(arena.exhausted());
}

}  // namespace
}  // namespace twinmem::test
