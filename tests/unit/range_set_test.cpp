#include "base/range_set.hpp"

#include <gtest/gtest.h>

#include <random>

namespace twinmem::detail {
namespace {

std::vector<Range> ranges_of(const std::vector<char>& bits, const Range& window) {
  std::vector<Range> ranges;
  for (std::size_t i = window.begin; i < window.end; ++i) {
    if (bits[i] == 0) continue;
    if (ranges.empty() || ranges.back().end != i) ranges.push_back({i, i});
    ++ranges.back().end;
  }
  return ranges;
}

TEST(RangeSet, MatchesABitmapWithNeighboursMerged) {
  constexpr std::size_t size = 6000;  // room for many leaves
  std::mt19937 random(1);
  RangeSet set;
  std::vector<char> bits(size);
  const auto any_range = [&](std::size_t longest) {
    const std::size_t begin = random() % size;
    return Range{begin, std::min(size, begin + 1 + (random() % longest))};
  };
  for (int step = 0; step < 40000; ++step) {
    const Range range = any_range(step % 700 == 699 ? size : 4);
    const bool inserts = random() % 2 == 0;
    inserts ? set.insert(range) : set.erase(range);
    std::fill_n(&bits[range.begin], range.size(), inserts ? 1 : 0);
    const Range window = step % 100 == 99 ? Range{0, size} : any_range(20);
    const std::vector<Range> expected = ranges_of(bits, window);
    ASSERT_EQ(set.within(window), expected) << step;
    ASSERT_EQ(set.overlaps(window), !expected.empty());
  }
  set.erase({0, size});
  EXPECT_TRUE(set.empty());
}

TEST(RangeSet, AbsorbsALargerSetOrASmallerOne) {
  for (const bool into_larger : {true, false}) {
    RangeSet larger;
    RangeSet smaller;
    for (std::size_t i = 0; i < 1000; ++i) larger.insert({4 * i, (4 * i) + 1});
    smaller.insert({1, 4});
    RangeSet& both = into_larger ? larger : smaller;
    both.absorb(into_larger ? smaller : larger);
    EXPECT_EQ(both.within({0, 9}), (std::vector<Range>{{0, 5}, {8, 9}}));
    EXPECT_EQ(both.within({0, 4000}).size(), 999U);
  }
}

}  // namespace
}  // namespace twinmem::detail
