// A program whose calls are intercepted may also call twinmem, and twinmem's settings apply to it.
#include "driver_program.hpp"

namespace twinmem::test {
namespace {

class InterceptedWithTwinmem : public Intercepted {
 protected:
  void SetUp() override {
    Intercepted::SetUp();
    if (runs_without_twinmem()) GTEST_SKIP();
  }
};

TEST_F(InterceptedWithTwinmem, TheReportCountsCallsAndMemory) {
  in_fresh_process([] {
    setenv("TWINMEM_COPY_THREADS", "1", 1);
    start_report();
    warm_up(2 * mib);
    warm_up(100, Side::Host);
    const CUdeviceptr kept = allocate(9 * mib);
    EXPECT_CU(cu().upload(kept, Bytes(9 * mib).data(), 9 * mib));
    const auto figures = [](std::string_view kind) {
      const InterceptionReport row = intercepted(kind);
      return std::tuple(row.calls, row.served, row.bytes);
    };
    EXPECT_EQ(figures("device allocations"), std::tuple(5U, 1U, 17 * mib));
    EXPECT_EQ(figures("pinned allocations"), std::tuple(4U, 2U, 400U));
    EXPECT_EQ(figures("large pageable copies"), std::tuple(1U, 0U, 9 * mib));
    EXPECT_GT(intercepted("large pageable copies").seconds, 0);
    EXPECT_EQ(report().totals.live_bytes, 9 * mib);
    EXPECT_TRUE(mentions(to_json(report()), {"\"intercepted\"", "\"served\": 2"}));
    EXPECT_CU(cu().reset_primary(0));
    EXPECT_EQ(report().totals.live_blocks, 0U);
    EXPECT_EQ(report().totals.peak_bytes, 9 * mib);
  });
}

TEST_F(InterceptedWithTwinmem, InitializeMayFollowAllocationsAndItsSettingsApply) {
  for (const Config& config : {Config{.device_budget = 5 * mib}, Config{.pool = false}}) {
    in_fresh_process([&] {
      warm_up(6 * mib);
      EXPECT_TRUE(next_is_reused(6 * mib));
      EXPECT_NO_THROW(initialize(config));
      for (const std::size_t bytes : {6 * mib, 2 * mib}) {
        warm_up(bytes);
        EXPECT_EQ(next_is_reused(bytes), config.pool && bytes < 5 * mib);
      }
    });
  }
}

TEST_F(InterceptedWithTwinmem, APoolsSlabsAreNotTheProgramsAndAreFreedForIt) {
  struct FromDriver final : Allocator {
    void* allocate(Side /*side*/, std::size_t bytes) override {
      return reinterpret_cast<void*>(Intercepted::allocate(bytes));  // NOLINT(*-int-to-ptr)
    }
    void release(Side /*side*/, void* memory) noexcept override {
      cu().free(reinterpret_cast<CUdeviceptr>(memory));
    }
  };
  in_fresh_process([] {
    start_report();
    const std::size_t room = free_bytes();
    PoolAllocator pool({.upstream = std::make_shared<FromDriver>()});
    pool.release(Side::Device, pool.allocate(Side::Device, 100));
    EXPECT_TRUE(report().intercepted.empty());
    if (!on_double()) return;
    EXPECT_LT(free_bytes(), room);
    allocate(room);
  });
}

TEST_F(InterceptedWithTwinmem, ServedMemoryCanBeAdoptedAndTwinmemsOwnIsNotCounted) {
  if (on_double()) GTEST_SKIP() << "twinmem's own runtime needs the real driver";
  in_fresh_process([] {
    start_report();
    for (int round = 0; round < 3; ++round) {
      const Array<double> own(8 * mib);
      manager().trim();
    }
    EXPECT_TRUE(report().intercepted.empty());
    warm_up(2 * mib);
    const CUdeviceptr served = allocate(2 * mib);
    Bytes host = pattern(500);
    {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      const Adoption pair(host.data(), reinterpret_cast<std::uint8_t*>(served + 256), host.size());
      to_device(host);
    }
    EXPECT_EQ(read(served + 256, host.size()), host);
    EXPECT_CU(free(served));
    EXPECT_EQ(intercepted("device allocations").served, 2U);
  });
}

}  // namespace
}  // namespace twinmem::test
