#include "base/box_operations.hpp"

#include <gtest/gtest.h>

#include <array>
#include <numeric>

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
