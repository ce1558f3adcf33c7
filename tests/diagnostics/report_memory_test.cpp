// The report says who held the memory at its peak and when it ran out, and which lines allocate in a loop.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "diagnostics/report_support.hpp"

namespace twinmem::test {
namespace {

Array<char> on_device_named(std::string_view label, std::size_t bytes, Stream stream = {},
                            CallSite site = CallSite::here()) {
  return Array<char>(bytes, {.kind = AllocKind::Device, .label = label, .stream = stream}, site);
}

TEST(ReportedMemory, EachSideHasItsOwnPeakAndHolders) {
  if (!discrete()) GTEST_SKIP();
  in_fresh_process([] {
    start_report();
    const Array<char> mirrored(1000, {.label = "mirrored"});
    on_device_named("brief", 5000);
    const Array<char> lazy(300, {.kind = AllocKind::HostAligned, .label = "lazy", .mirror = Mirror::Lazy});
    const Array<char> later = on_device_named("later", 2000);
    const Report found = report();
    const MemoryReport device = memory_of(MemoryType::Device, found);
    EXPECT_EQ(std::pair(device.live_bytes, device.peak_bytes),
              std::pair(std::size_t{3000}, std::size_t{6000}));
    EXPECT_EQ(labels_and_bytes(device.at_peak), (Holders{{"brief", 5000}, {"mirrored", 1000}}));
    EXPECT_EQ(labels_and_bytes({device.series.at(0).holder}), (Holders{{"brief", 5000}}));
    EXPECT_EQ(labels_and_bytes(memory_of(MemoryType::Pinned, found).at_peak), (Holders{{"mirrored", 1000}}));
    EXPECT_EQ(labels_and_bytes(memory_of(MemoryType::Pageable, found).at_peak), (Holders{{"lazy", 300}}));
    EXPECT_TRUE(mentions(to_table(found), {"device memory", "at its peak", "  brief"}));
    EXPECT_FALSE(found.out_of_memory);
  });
}

TEST(ReportedMemory, AFailedRequestKeepsTheHoldersOfItsMoment) {
  if (!discrete()) GTEST_SKIP();
  with_config({.device_budget = 64 * mib}, [] {
    start_report();
    Array<char> hog = on_device_named("hog", 40 * mib);
    Array<char> lazy(41 * mib, {.kind = AllocKind::HostAligned, .label = "lazy", .mirror = Mirror::Lazy});
    const auto latest = [] { return report().out_of_memory.value_or(OutOfMemoryReport{}); };
    EXPECT_THROW(lazy.to_device(), OutOfMemory);
    EXPECT_EQ(latest().request.site.line, __LINE__ - 1);
    EXPECT_EQ(latest().request.label, "lazy");
    EXPECT_TRUE(mentions(to_table(report()), {"1 request ran out"}));
    EXPECT_THROW(on_device_named("wanted", 50 * mib), OutOfMemory);
    EXPECT_EQ(latest().request.site.line, __LINE__ - 1);
    hog.reset();
    const Array<char> after = on_device_named("after", 100);
    const OutOfMemoryReport failure = latest();
    EXPECT_EQ(std::tuple(failure.failures, failure.type, failure.request.bytes),
              std::tuple(2U, MemoryType::Device, 50 * mib));
    EXPECT_EQ(labels_and_bytes(failure.holders), (Holders{{"hog", 40 * mib}}));
    EXPECT_TRUE(mentions(failure.message, {"'wanted'", "TWINMEM_DEVICE_BUDGET"}));
    EXPECT_TRUE(mentions(to_table(report()),
                         {"2 requests ran out", "50 MiB of device memory for 'wanted'", "  hog"}));
  });
}

TEST(ReportedMemory, AnUncaughtOutOfMemoryLeavesThePageAfterManyCaughtOnes) {
  if (!discrete()) GTEST_SKIP();
  // The dying process inherits the path from the environment.
  const std::string own = testing::TempDir() + "twinmem_page_" + std::to_string(getpid()) + ".html";
  setenv("TEST_PAGE", own.c_str(), 0);
  const auto program = []() noexcept {  // NOLINT(bugprone-exception-escape)
    initialize({.device_budget = 64 * mib, .profile = std::getenv("TEST_PAGE")});
    const Array<char> hog = on_device_named("the hog", 40 * mib);
    for (int i = 0; i < 200; ++i) EXPECT_THROW(on_device_named("caught", 50 * mib), OutOfMemory);
    on_device_named("one too many", 50 * mib);
  };
  EXPECT_DEATH(program(), "one too many");
  unsetenv("TEST_PAGE");
  std::ostringstream page;
  page << std::ifstream(own).rdbuf();
  EXPECT_TRUE(mentions(page.str(), {"the hog", "one too many"}));
  std::filesystem::remove(own);
}

TEST(ReportedMemory, OnlyAllocationsThatFollowAReleaseAreRepeats) {
  in_fresh_process([] {
    start_report();
    std::vector<Array<char>> kept;
    for (int step = 0; step < 20; ++step) {
      kept.push_back(on_device_named("kept", 100));
      on_device_named("scratch", 1000);
    }
    kept.clear();
    const std::vector<Finding> found = suggestions_of(Waste::RepeatedAllocations);
    ASSERT_EQ(found.size(), 1U);
    EXPECT_EQ(std::tuple(found[0].label, found[0].copies, found[0].bytes),
              std::tuple("scratch", 19U, 19000U));
    EXPECT_TRUE(mentions(to_table(report()), {"'scratch' at report_memory_test.cpp", "before the loop"}));
  });
}

TEST(ReportedMemory, ALineWithANewLabelAtEachStepLeavesRoomForOtherLines) {
  in_fresh_process([] {
    start_report();
    const int line = __LINE__ + 1;
    for (int step = 0; step < 5000; ++step) on_device_named("step " + std::to_string(step), 100);
    const Array<char> hog = on_device_named("hog", mib);
    const Report found = report();
    EXPECT_EQ(labels_and_bytes(found.memory.at(0).at_peak), (Holders{{"hog", mib}}));
    EXPECT_EQ(suggestions_of(Waste::RepeatedAllocations, found).at(0).site.line, line);
  });
}

// A stream's cache keeps a block for its own label, while the stream's free list would give it to any.
TEST(ReportedMemory, AStreamsCacheGoesOnServing) {
  if (!discrete()) GTEST_SKIP();
  in_fresh_process([] {
    const OwnedStream stream;
    const auto address_for = [&](std::string_view label) {
      return Temporary<char>(1000, stream, label).data();
    };
    address_for("a");
    const char* const cached = address_for("a");
    {
      const Temporary<char> older_than_the_report(1000, stream, "a");
      start_report();
    }
    for (int step = 0; step < 10; ++step) {
      EXPECT_EQ(address_for("a"), cached);
      EXPECT_NE(address_for("b"), cached);
    }
    const Report found = report();
    std::size_t allocations = 0;
    for (const BlockReport& block : found.blocks) allocations += block.allocations;
    EXPECT_EQ(allocations, 21U);
    const MemoryReport device = memory_of(MemoryType::Device, found);
    EXPECT_EQ(std::pair(device.live_bytes, device.peak_bytes), std::pair(std::size_t{0}, std::size_t{1000}));
  });
}

TEST(ReportedMemory, TheReportMayStartWhileThreadsUseTheirCaches) {
  in_fresh_process([] {
    std::atomic<int> rounds = 0;
    const auto loop = [&] {
      const OwnedStream stream;
      for (int step = 0; step < 500; ++step, ++rounds) const Temporary<char> scratch(1000, stream, "scratch");
    };
    std::array threads = {std::thread(loop), std::thread(loop)};
    while (rounds < 100) std::this_thread::yield();
    start_report();
    for (std::thread& thread : threads) thread.join();
    const Report found = report();
    for (const BlockReport& block : found.blocks) EXPECT_EQ(block.live_blocks, 0U);
    EXPECT_EQ(found.totals.live_blocks, 0U);
  });
}

}  // namespace
}  // namespace twinmem::test
