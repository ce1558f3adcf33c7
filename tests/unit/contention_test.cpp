// What a thread that allocates needs, and does not need, of the others.

#include <gtest/gtest.h>

#include <chrono>
#include <future>
#include <thread>

#include "front/runtime.hpp"
#include "support/support.hpp"

namespace twinmem::test {
namespace {

/// Lets a test act while a pool is at its upstream, and so has let go of the lock.
struct HookedAllocator final : Allocator {
  void* allocate(Side side, std::size_t bytes) override {
    if (before_allocate) std::exchange(before_allocate, {})();
    return plain.allocate(side, bytes);
  }
  void release(Side side, void* memory) noexcept override {
    if (before_release) std::exchange(before_release, {})();
    plain.release(side, memory);
  }

  PlainAllocator plain;
  std::function<void()> before_allocate;
  std::function<void()> before_release;
};

/// The `unit` test sets the cpu backend, and the environment wins over a `Config`.
void on_sim(const Config& config, const std::function<void()>& body) {
  in_fresh_process([&] {
    setenv("TWINMEM_BACKEND", "sim", 1);  // NOLINT(concurrency-mt-unsafe)
    initialize(config);
    body();
  });
}

TEST(Contention, RepeatedTemporariesNeedNoSharedLock) {
  on_sim({}, [] {
    const OwnedStream stream;
    const auto step = [&] { const Temporary<double> first(1000, stream), second(5000, stream); };
    step();
    step();
    std::future<void> steps;  // it is joined after the lock has gone
    const auto held = detail::runtime().pools.lock();
    steps = std::async(std::launch::async, [&] {
      for (int i = 0; i < 100; ++i) step();
    });
    EXPECT_EQ(steps.wait_for(std::chrono::seconds(20)), std::future_status::ready);
  });
}

TEST(Contention, APoolWaitsForTheRoomThatItsSiblingIsGivingBack) {
  on_sim({.device_budget = 16 * mib}, [] {
    const auto upstream = std::make_shared<HookedAllocator>();
    PoolAllocator giver({.upstream = upstream});
    PoolAllocator taker;
    Array<char>(16 * mib, {.kind = AllocKind::Device, .pool = &giver}).reset();
    std::future<void> taken;
    upstream->before_release = [&] {
      taken = std::async(std::launch::async,
                         [&] { Array<char>(16 * mib, {.kind = AllocKind::Device, .pool = &taker}); });
      taken.wait_for(std::chrono::milliseconds(200));
    };
    giver.trim();
    EXPECT_NO_THROW(taken.get());
  });
}

TEST(Contention, ABlockThatIsCachedWhileAPoolLooksForRoomIsFound) {
  const auto upstream = std::make_shared<HookedAllocator>();
  on_sim({.sim_capacity = 24 * mib, .upstream = upstream}, [&] {
    const OwnedStream stream;
    Temporary<char> first(16 * mib, stream);
    // The pool asks twice, and empties the caches between the two.
    upstream->before_allocate = [&] { upstream->before_allocate = [&] { first = {}; }; };
    EXPECT_NO_THROW(Array<char>(16 * mib, {.kind = AllocKind::Device}));
    EXPECT_EQ(first.data(), nullptr);
  });
}

}  // namespace
}  // namespace twinmem::test
