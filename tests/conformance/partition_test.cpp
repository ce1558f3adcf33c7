// What a migration runs on the device, for more ranks and particles than an MPI test can have.
#include <algorithm>
#include <map>
#include <random>
#include <vector>

#include "communication/communication_api.hpp"
#include "front/private_api.hpp"
#include "support/support.hpp"

namespace twinmem::test {
namespace {

struct PartitionCase {
  std::size_t count;
  int ranks;
  unsigned percent_leaving;
  std::size_t arriving;
};

/// The leavers by rank, with the dropped ones last. Then a place for each arrival, and for each entry beyond
/// the new count.
std::vector<std::uint32_t> expected_table(const std::vector<int>& ranks, std::size_t arriving) {
  std::vector<std::uint32_t> holes;
  for (std::uint32_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] != 0) holes.push_back(i);
  }
  std::vector<std::uint32_t> table = holes;
  std::ranges::sort(table, {},
                    [&](std::uint32_t i) { return std::pair(static_cast<unsigned>(ranks[i]), i); });
  auto hole = holes.begin();
  auto end = static_cast<std::uint32_t>(ranks.size());
  for (std::size_t i = 0; i < arriving; ++i) table.push_back(hole == holes.end() ? end++ : *hole++);
  for (std::size_t i = ranks.size() + arriving - holes.size(); i < ranks.size(); ++i)
    table.push_back(ranks[i] == 0 ? *hole++ : static_cast<std::uint32_t>(i));
  return table;
}

void check_partition(const PartitionCase& given) {
  std::mt19937 random(static_cast<unsigned>(given.ranks));  // NOLINT(cert-msc*)
  std::vector<int> ranks(given.count);
  std::map<int, std::uint32_t> sizes;
  std::size_t leaving = 0;
  for (int& rank : ranks) {
    if (random() % 100 >= given.percent_leaving) continue;
    rank = static_cast<int>(random() % static_cast<unsigned>(given.ranks));
    if (rank == 0) rank = detail::Departure::dropped;
    ++sizes[rank];
    ++leaving;
  }
  const std::vector<std::uint32_t> expected = expected_table(ranks, given.arriving);

  const AllocOptions on_device = {.kind = AllocKind::Device};
  const OwnedStream stream;
  const auto take = [&](const detail::Partition& partition) {
    detail::runtime().backend->communication().run_partition(partition, stream.native());
    stream.wait();
  };
  Array<int> listed(given.count, on_device);
  copy(listed.data(), ranks.data(), given.count);
  Array<detail::Departure> lists(2 * leaving, on_device);
  Array<std::uint64_t> found(1, on_device);
  Array<detail::Bucket> buckets(sizes.size(), on_device);
  Array<std::uint32_t> table(expected.size(), on_device);
  detail::Partition partition = {.count = given.count,
                                 .rank_count = given.ranks,
                                 .ranks = listed.data(),
                                 .capacity = leaving,
                                 .leavers = lists.data(),
                                 .by_rank = lists.data() + leaving,
                                 .found = found.data(),
                                 .buckets = buckets.data(),
                                 .leaving = leaving,
                                 .arriving = given.arriving,
                                 .table = table.data()};
  Array<std::byte> workspace(partition.workspace_bytes(), on_device);
  partition.workspace = workspace.data();
  for (const std::size_t capacity : {leaving / 2, leaving}) {
    partition.capacity = capacity;
    take(partition);
    std::uint64_t counted = 0;
    copy(&counted, found.data(), 1);
    EXPECT_EQ(counted, leaving);
  }
  std::vector<detail::Bucket> seen(sizes.size());
  copy(seen.data(), buckets.data(), seen.size());
  std::map<int, std::uint32_t> sizes_seen;
  for (const detail::Bucket& bucket : seen) sizes_seen[bucket.first.rank] = bucket.size;
  EXPECT_TRUE(sizes_seen == sizes);

  partition.task = detail::Partition::Task::Place;
  take(partition);
  std::vector<std::uint32_t> made(expected.size());
  copy(made.data(), table.data(), made.size());
  EXPECT_TRUE(made == expected);
}

TEST(Partition, SortsLeaversByRankAndFindsPlacesForThoseThatReplaceThem) {
  for (const PartitionCase& given : {PartitionCase{2, 1, 100, 0},
                                     {33, 29, 50, 40},
                                     {5000, 30, 100, 17},
                                     {70001, 1022, 10, 3000},
                                     {9000, 40000, 30, 0},
                                     {600000, 8, 1, 100}}) {
    SCOPED_TRACE(testing::Message() << given.count << " particles, " << given.ranks << " ranks");
    check_partition(given);
  }
}

}  // namespace
}  // namespace twinmem::test
