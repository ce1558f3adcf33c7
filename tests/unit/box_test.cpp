#include "base/box_operations.hpp"

#include <gtest/gtest.h>

#include <array>
#include <numeric>
#include <set>

#include "base/combine.hpp"
#include "communication/box_table.hpp"

namespace twinmem::detail {
namespace {

TEST(SplitBox, GivesPartsWithinTheLimitThatTogetherCopyTheSame) {
  const std::array<std::uint32_t, 5> rows = {4, 0, 3, 1, 2};
  for (const std::uint32_t* row_list : {static_cast<const std::uint32_t*>(nullptr), rows.data()}) {
    const BoxCopy box = {{3, 9, 50, 0, nullptr}, {1, 8, 45, 1, row_list}, {7, 5, 3}};
    std::vector<std::uint8_t> from(200);
    std::iota(from.begin(), from.end(), 1);
    std::vector<std::uint8_t> expected(200);
    copy_on_host(box, std::array<void*, 2>{expected.data(), from.data()});
    for (std::size_t most = 1; most < 120; ++most) {
      std::vector<std::uint8_t> to(200);
      for (const BoxCopy& part : split_box(box, most)) {
        EXPECT_TRUE(part.shape.bytes() <= most || (row_list != nullptr && part.shape.rows == 1));
        copy_on_host(part, std::array<void*, 2>{to.data(), from.data()});
      }
      EXPECT_EQ(to, expected) << most;
    }
  }
}

/// Boxes of 8 rows that continue each other, from byte 0 of rows that are 1 KiB apart.
std::vector<BoxCopy> boxes_in_a_row(const std::vector<std::size_t>& widths) {
  std::vector<BoxCopy> boxes;
  for (std::size_t offset = 0; const std::size_t width : widths) {
    boxes.push_back({{offset, 1024, 8192, 0, nullptr}, {0, 1024, 8192, 1, nullptr}, {width, 8, 1}});
    offset += width;
  }
  return boxes;
}

TEST(CoalescedRows, AreOnlyBoxesWhoseShortRowsJoin) {
  const auto words_of = [](std::vector<BoxCopy> boxes) {
    find_coalesced_rows(boxes);
    std::vector<int> words;
    for (const BoxCopy& box : boxes) words.push_back(std::span(box.coalesced.words)[box.coalesced.position]);
    return words;
  };
  EXPECT_EQ(words_of(boxes_in_a_row({16, 64, 16})), (std::vector{1, 4, 1}));
  EXPECT_EQ(words_of(boxes_in_a_row({8, 64, 8})), (std::vector{1, 8, 1}));
  EXPECT_EQ(words_of(boxes_in_a_row({16, 512, 16})), (std::vector{0, 0, 0}));
  EXPECT_EQ(words_of(boxes_in_a_row({8, 8, 8, 8, 8})), (std::vector{1, 1, 1, 1, 0}));
  std::vector<BoxCopy> uneven = boxes_in_a_row({16, 16, 16});
  uneven[0].shape.rows = 7;
  EXPECT_EQ(words_of(uneven), (std::vector{0, 1, 1}));
}

TEST(CoalescedRows, GiveEachBoxAWholeTeam) {
  for (const std::vector<std::size_t>& widths :
       {std::vector<std::size_t>{8, 8}, {16, 64, 16}, {16, 240}, {1, 7, 3, 2}}) {
    std::vector<BoxCopy> boxes = boxes_in_a_row(widths);
    find_coalesced_rows(boxes);
    for (const unsigned size : {16U, 32U, 768U}) {
      std::vector<std::multiset<unsigned>> members(boxes.size());
      std::vector<std::set<unsigned>> sizes(boxes.size());
      for (unsigned thread = 0; thread < boxes.size() * size; ++thread) {
        const Assignment own = assignment(boxes[thread / size].coalesced, {thread % size, size});
        if (!own.has_work) continue;
        const std::size_t box = (thread / size) + static_cast<std::size_t>(own.distance);
        members.at(box).insert(own.team.member);
        sizes.at(box).insert(own.team.size);
      }
      for (std::size_t box = 0; box < boxes.size(); ++box) {
        ASSERT_EQ(sizes[box].size(), 1U);
        std::vector<unsigned> everyone(*sizes[box].begin());
        std::iota(everyone.begin(), everyone.end(), 0U);
        EXPECT_EQ(members[box], std::multiset(everyone.begin(), everyone.end()));
      }
    }
  }
}

TEST(CombineShare, GivesTheSameAtAnyDepthAndStep) {
  const BoxCopy box = {
      {4, 20, 120, 0, nullptr}, {0, 12, 60, 1, nullptr}, {12, 5, 3}, Combine::Sum, Scalar::Int32};
  std::vector<std::int32_t> from(45);
  std::iota(from.begin(), from.end(), 1);
  std::vector<std::int32_t> expected(90, 100);
  copy_on_host(box, std::array<void*, 2>{expected.data(), from.data()});
  for (unsigned step = 1; step < 50; ++step) {
    std::vector<std::int32_t> to(90, 100);
    for (unsigned first = 0; first < step; ++first)
      combine_share<unsigned, 4>(box, to.data(), from.data(), first, step);
    EXPECT_EQ(to, expected) << step;
  }
}

TEST(JoinedAxes, JoinsOnlyWhatContinuesOnBothEnds) {
  const std::vector<StridedAxis> joined =
      joined_axes(8, std::array<StridedAxis, 4>{{{4, 8, 8}, {1, 7, 7}, {3, 32, 40}, {2, 96, 120}}});
  ASSERT_EQ(joined.size(), 2U);
  EXPECT_EQ(joined[0].count, 32U);
  EXPECT_EQ(joined[1].count, 6U);
  EXPECT_EQ(joined[1].from, 40U);
}

}  // namespace
}  // namespace twinmem::detail
