#include "report/memory_history.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

namespace twinmem::detail {
namespace {

MemoryHolder numbered_holder(std::size_t holder) { return {std::to_string(holder), {}, {}}; }

std::vector<std::size_t> stacked_series(const MemoryReport& memory) {
  std::vector<std::size_t> sums(memory.series.at(0).bytes.size());
  for (const MemorySeries& series : memory.series)
    std::ranges::transform(sums, series.bytes, sums.begin(), std::plus<>());
  return sums;
}

TEST(MemoryHistory, AMillionStepsKeepEachBriefPeakInItsPlace) {
  MemoryHistory history;
  history.reserve_holders(3);
  history.add(0, 100, 0);
  for (int step = 0; step < 1'000'000; ++step) {
    const double now = step * 1e-3;
    const std::size_t holder = step == 123'456 || step == 700'001 ? 2 : 1;
    const std::size_t bytes = holder == 1 ? 10 : static_cast<std::size_t>(step);
    history.add(holder, bytes, now);
    history.remove(holder, bytes, now);
  }
  const MemoryReport memory = history.report(MemoryType::Device, 1100, numbered_holder);
  const std::vector<std::size_t> sums = stacked_series(memory);
  const auto at = [&](double seconds) {
    return sums.at(static_cast<std::size_t>(seconds / memory.interval_seconds));
  };
  EXPECT_TRUE(sums.size() >= 256 && sums.size() <= 512);
  EXPECT_EQ((std::array{at(50), at(123.456), at(700.001), at(1100)}),
            (std::array<std::size_t, 4>{110, 123'556, 700'101, 100}));
  EXPECT_EQ(std::ranges::count_if(sums, [](std::size_t sum) { return sum > 110; }), 2);
  EXPECT_EQ(memory.peak_bytes, 700'101U);
  EXPECT_DOUBLE_EQ(memory.peak_seconds, 700.001);
  ASSERT_EQ(memory.at_peak.size(), 2U);
  EXPECT_TRUE(memory.at_peak[0].label == "2" && memory.at_peak[1].bytes == 100);
}

TEST(MemoryHistory, HoldersBeyondTheLargestAreSummed) {
  MemoryHistory history;
  history.reserve_holders(100);
  for (std::size_t holder = 0; holder < 100; ++holder) history.add(holder, holder + 1, 0.01);
  history.note_failure();
  for (std::size_t holder = 0; holder < 100; ++holder) history.remove(holder, holder + 1, 0.02);
  const MemoryReport memory = history.report(MemoryType::Device, 0.03, numbered_holder);
  ASSERT_EQ(memory.series.size(), 13U);
  EXPECT_TRUE(memory.series.front().holder.label == "99" && memory.series.back().holder.label == "(others)");
  EXPECT_EQ(std::ranges::max(stacked_series(memory)), 5050U);
  for (const auto& holders : {memory.at_peak, history.holders_at_failure(numbered_holder)}) {
    ASSERT_EQ(holders.size(), 33U);
    EXPECT_EQ(holders.back().bytes, 68U * 69 / 2);
  }
}

}  // namespace
}  // namespace twinmem::detail
