#include "tracking/range_tree.hpp"

#include <gtest/gtest.h>

#include <random>

namespace twinmem::detail {
namespace {

TEST(RangeTrees, AgreeWithACountForEachByte) {
  constexpr std::size_t size = 500;
  std::mt19937 random(1);
  const auto some_range = [&] {
    const std::size_t begin = random() % size;
    return Range{begin, std::min(size, begin + 1 + (random() % 20))};
  };
  RangeTrees trees;
  RangeTrees::Node tree = RangeTrees::empty;
  std::vector<RangeTrees::Node> nodes;
  std::vector<int> counts(size);
  const auto add = [&](const Range& range, int change) {
    for (std::size_t byte = range.begin; byte < range.end; ++byte) counts[byte] += change;
  };
  for (int step = 0; step < 20000; ++step) {
    if (random() % 100 >= nodes.size()) {
      add(trees.range(nodes.emplace_back(trees.insert(tree, some_range()))), 1);
    } else {
      std::swap(nodes[random() % nodes.size()], nodes.back());
      add(trees.range(nodes.back()), -1);
      trees.erase(tree, nodes.back());
      nodes.pop_back();
    }
    const Range asked = some_range();
    RangeSet expected;
    RangeSet found;
    for (std::size_t byte = asked.begin; byte < asked.end; ++byte) {
      if (counts[byte] != 0) expected.insert({byte, byte + 1});
    }
    for (const Range& part : trees.covered(tree, asked)) found.insert(part);
    ASSERT_EQ(found.within({0, size}), expected.within({0, size}));
    ASSERT_EQ(trees.overlaps(tree, asked), !expected.empty());
  }
}

}  // namespace
}  // namespace twinmem::detail
