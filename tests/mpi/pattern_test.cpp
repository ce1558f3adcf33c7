// Tests the communication patterns without MPI or a device: the ranks are objects, and their messages are
// vectors.
#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "pattern/allreduce_pattern.hpp"
#include "pattern/grid_pattern.hpp"
#include "pattern/id_directory.hpp"
#include "pattern/topology.hpp"

namespace twinmem::mpi::detail {
namespace {

using Values = std::vector<std::int32_t>;

struct Rank {
  std::unique_ptr<Pattern> pattern;
  Values values;
};

/// Packs every rank's messages, then unpacks them all.
void exchange(std::vector<Rank>& ranks, const ExchangeOptions& options = {}) {
  std::vector<PackingList> lists;
  std::map<std::pair<int, int>, std::vector<std::byte>> messages;
  for (int own = 0; Rank & rank : ranks) {
    const Call call = rank.pattern->call(options);
    const FieldLayout layout = rank.pattern->layout(field(rank.values.data()).spec(), 0, call);
    const MessageOrders own_orders = {layout.order()};
    const std::vector orders(rank.pattern->peers().size(), own_orders);
    const auto in_place = [](Side, std::span<const std::uint32_t> table) { return table.data(); };
    lists.push_back(rank.pattern->packing_list({call, {&layout, 1}, own_orders, orders, {}, in_place}));
    for (std::size_t i = 0; MessageContents & out : lists.back().out) {
      std::vector<std::byte>& message = messages[{own, rank.pattern->peers()[i++]}];
      message.resize(out.bytes);
      for (BoxCopy& box : out.boxes) box.to.base = 1;
      copy_on_host({out.boxes.data(), out.boxes.size(), out.bytes},
                   std::array<void*, 2>{rank.values.data(), message.data()});
    }
    ++own;
  }
  for (std::size_t own = 0; own < ranks.size(); ++own) {
    for (std::size_t i = 0; MessageContents & in : lists[own].in) {
      std::vector<std::byte>& message =
          messages.at({ranks[own].pattern->peers()[i++], static_cast<int>(own)});
      ASSERT_EQ(message.size(), in.bytes);
      for (BoxCopy& box : in.boxes) box.from.base = 1;
      copy_on_host({in.boxes.data(), in.boxes.size(), in.bytes},
                   std::array<void*, 2>{ranks[own].values.data(), message.data()});
    }
  }
}

/// Returns the subdomains of two ranks that lie side by side on axis 0.
ByRank<Subdomain> pair_of(const Grid& left, const Grid& right, bool periodic) {
  ByRank<Subdomain> all = {{0, {subdomain_without_neighbours(left, 1)}},
                           {1, {subdomain_without_neighbours(right, 1)}}};
  all[0][0].neighbours[face(0, 1)] = 1;
  all[1][0].neighbours[face(0, -1)] = 0;
  if (periodic) {
    all[0][0].neighbours[face(0, -1)] = 1;
    all[1][0].neighbours[face(0, 1)] = 0;
  }
  return all;
}

std::vector<Rank> line_of_two(bool periodic) {
  const ByRank<Subdomain> all = pair_of({.cells = {3}, .ghost = {2}}, {.cells = {2}, .ghost = {2}}, periodic);
  std::vector<Rank> ranks(2);
  ranks[0] = {std::make_unique<GridPattern>(subgrid_of(build_topology(all.at(0)[0], all, 0), {periodic})),
              {-1, -2, 10, 11, 12, -3, -4}};
  ranks[1] = {std::make_unique<GridPattern>(subgrid_of(build_topology(all.at(1)[0], all, 1), {periodic})),
              {-5, -6, 20, 21, -7, -8}};
  return ranks;
}

TEST(GridPattern, KeepsApartTheTwoSidesOfAPeerThatIsBothNeighbours) {
  std::vector<Rank> ranks = line_of_two(true);
  exchange(ranks);
  EXPECT_EQ(ranks[0].values, (Values{20, 21, 10, 11, 12, 20, 21}));
  EXPECT_EQ(ranks[1].values, (Values{11, 12, 20, 21, 10, 11}));
}

TEST(GridPattern, LeavesAloneGhostsBeyondTheDepthOrAWall) {
  std::vector<Rank> ranks = line_of_two(false);
  exchange(ranks, {.depth = 1});
  EXPECT_EQ(ranks[0].values, (Values{-1, -2, 10, 11, 12, 20, -4}));
  EXPECT_EQ(ranks[1].values, (Values{-5, 12, 20, 21, -7, -8}));
}

TEST(GridPattern, AddsGhostsIntoTheirOwners) {
  std::vector<Rank> ranks = line_of_two(false);
  exchange(ranks, {.operation = Operation::ReverseSum});
  EXPECT_EQ(ranks[0].values, (Values{-1, -2, 10, 6, 6, -3, -4}));
  EXPECT_EQ(ranks[1].values, (Values{-5, -6, 17, 17, -7, -8}));
}

TEST(Topology, RefusesNeighboursThatDoNotFit) {
  const ByRank<Subdomain> all = pair_of({.cells = {3}, .ghost = {2}}, {.cells = {3}, .ghost = {1}}, false);
  EXPECT_THROW(build_topology(all.at(0)[0], all, 0), Error);
  EXPECT_THROW(build_topology(all.at(0)[0], {}, 0), Error);
}

TEST(Topology, FindsACornerThroughEitherFace) {
  Subdomain own = subdomain_without_neighbours({}, 2);
  Subdomain above = own;
  own.neighbours[face(1, 1)] = 4;
  above.neighbours[face(0, -1)] = 7;
  find_diagonals(own, 2, {{4, {above}}});
  EXPECT_EQ(own.neighbours[centre + direction_strides[1] - direction_strides[0]], 7);
  EXPECT_EQ(std::ranges::count(own.neighbours, no_rank), directions - 2);
}

TEST(FieldLayout, OrdersAxesByStrideAndRefusesOnesThatOverlap) {
  std::int32_t value = 0;
  const FieldLayout layout = layout_of(field(&value).strides({6, 1, 2}).spec(), {0}, {4, 2, 3}, 3);
  EXPECT_EQ(layout.order(), (AxisOrder{1, 2, 0, 3, 4, 5, 6}));
  EXPECT_EQ(layout.span_bytes(), 24 * sizeof value);
  EXPECT_THROW(layout_of(field(&value).strides({5, 1, 2}).spec(), {0}, {4, 2, 3}, 3), Error);
}

/// Simulates both rounds of messages of the id directory, for ranks that each own their first `owned` ids.
std::vector<IndexLists> lists_for(const std::vector<std::vector<GlobalId>>& ids, std::size_t owned) {
  const int count = static_cast<int>(ids.size());
  std::vector<GlobalId> all;
  for (const auto& some : ids) all.insert(all.end(), some.begin(), some.end());
  std::map<int, ByRank<IdRecord>> records;
  for (int rank = 0; const auto& own : ids) {
    for (const auto& [to, message] : id_records_by_directory(own, owned, bounds_of(all), rank, count))
      records[to][rank] = message;
    ++rank;
  }
  std::map<int, ByRank<EntryPair>> replies;
  for (const auto& [directory, received] : records) {
    for (const auto& [to, message] : pair_owners_with_ghosts(received)) replies[to][directory] = message;
  }
  std::vector<IndexLists> lists;
  for (int rank = 0; const auto& own : ids) {
    lists.push_back(lists_from(replies[rank], rank, own.size()));
    ++rank;
  }
  return lists;
}

TEST(IndexPattern, GivesEachGhostTheValueOfItsOwner) {
  const std::vector<std::vector<GlobalId>> ids = {{5, -9, 700, 3}, {3, 700, -9, 41}, {41, 8, 3, -9}};
  std::vector<Rank> ranks;
  for (int rank = 0; IndexLists & lists : lists_for(ids, 2)) {
    const std::vector<GlobalId>& own = ids[ranks.size()];
    ranks.push_back({std::make_unique<IndexPattern>(std::move(lists), rank++),
                     {static_cast<std::int32_t>(own[0]), static_cast<std::int32_t>(own[1]), 0, 0}});
  }
  exchange(ranks);
  for (std::size_t rank = 0; rank < ids.size(); ++rank)
    EXPECT_TRUE(std::ranges::equal(ranks[rank].values, ids[rank]));
}

TEST(AllreducePattern, CountsEveryRankOnceInLogarithmicallyManyStages) {
  for (const auto& [count, stage_count] :
       {std::pair(2, 1U), {8, 1U}, {9, 2U}, {61, 2U}, {64, 2U}, {65, 3U}, {100, 3U}, {513, 4U}}) {
    std::vector<Rank> ranks;
    std::int32_t total = 0;
    for (int rank = 0; rank < count; ++rank) {
      ranks.push_back({std::make_unique<AllreducePattern>(rank, count), {(rank * rank) + 1}});
      total += ranks.back().values[0];
      EXPECT_LE(ranks.back().pattern->peers().size(), 3 * 7 * stage_count);
    }
    const std::vector<ExchangeOptions> stages =
        ranks[0].pattern->stages({.operation = Operation::ReverseSum});
    EXPECT_EQ(stages.size(), stage_count);
    for (const ExchangeOptions& stage : stages) exchange(ranks, stage);
    for (const Rank& rank : ranks) ASSERT_EQ(rank.values[0], total) << count << " ranks";
  }
}

TEST(IdDirectory, RefusesAnIdWithNoOwnerOrTwo) {
  EXPECT_THROW(lists_for({{1, 3}, {2, 1}}, 1), Error);
  EXPECT_THROW(lists_for({{1}, {1}}, 1), Error);
}

}  // namespace
}  // namespace twinmem::mpi::detail
