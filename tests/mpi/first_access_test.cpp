// A block's first tracked access gives what exchanges, sums, migrations and messages have written.
#include <algorithm>

#include "world.hpp"

namespace twinmem::test {
namespace {

using Ints = std::vector<int>;

int* address_on(Side side, Array<int>& array) {
  return side == Side::Host ? array.data() : array.device_data();
}
Side opposite(Side side) { return side == Side::Host ? Side::Device : Side::Host; }

Ints first_read_on(Side side, Array<int>& array) {
  Ints values(array.size());
  if (side == Side::Host) {
    std::ranges::copy(on_host(array, Access::Read), values.begin());
  } else {
    copy(values.data(), on_device(array, Access::Read).data(), values.size());
  }
  return values;
}

/// A write that twinmem does not see. Each value is below 256.
void write_unseen(Side side, Array<int>& array, std::size_t index, int value) {
  if (side == Side::Host) {
    array[index] = value;
    return;
  }
  const OwnedStream stream;
  auto* const bytes = reinterpret_cast<std::uint8_t*>(array.device_data() + index);
  device_set(bytes, sizeof(int), 0, stream);
  device_set(bytes, 1, static_cast<std::uint8_t>(value), stream);
  stream.wait();
}

void sync_to(Side side, Array<int>& array, std::size_t first, std::size_t count) {
  side == Side::Host ? to_host(&array[first], count) : to_device(&array[first], count);
}

Array<int> on_both_sides(const Ints& values) {
  Array<int> array(values.size());
  std::ranges::copy(values, array.begin());
  array.to_device();
  return array;
}

enum class ExchangeWay : std::uint8_t { Plain, Split, Bound, InGraph };

/// Two plans that fill the same ghosts of a ring with three cells a rank.
class FirstAccessAfterExchange : public testing::TestWithParam<std::tuple<Side, ExchangeWay>> {
 protected:
  static Side side() { return std::get<0>(GetParam()); }

  static void for_each_plan(const std::function<void(const std::function<void(int*)>&)>& test) {
    const Cartesian cartesian = ring();
    mpi::HaloPlan halo(cartesian, {.cells = {3, 1, 1}, .ghost = {1, 0, 0}});
    test([&](int* u) { exchange(halo, mpi::field(u)); });

    const std::array mine = {mpi::Patch{{3 * world_rank(), 0, 0}, {3, 1, 1}}};
    mpi::PatchPlan patches(MPI_COMM_WORLD, {1, {3 * world_size(), 1, 1}, {1, 0, 0}, {true}}, mine);
    test([&](int* u) { exchange(patches, mpi::patch_field(std::vector{u})); });
  }

  static void exchange(mpi::Plan& plan, const mpi::Field& field) {
    const OwnedStream stream;
    const ExchangeWay way = std::get<1>(GetParam());
    if (way == ExchangeWay::Plain) return plan.exchange({field});
    if (way == ExchangeWay::Split) return plan.begin({field}).end();
    mpi::BoundExchange bound = plan.bind({field});
    if (way == ExchangeWay::Bound || binding_blocks(plan)) {
      bound.enqueue(stream);
    } else {
      Graph(stream, [&] { bound.enqueue(stream); }).launch(stream);
    }
    stream.wait();
  }
};
INSTANTIATE_TEST_SUITE_P(, FirstAccessAfterExchange,
                         testing::Combine(testing::Values(Side::Host, Side::Device),
                                          testing::Values(ExchangeWay::Plain, ExchangeWay::Split,
                                                          ExchangeWay::Bound, ExchangeWay::InGraph)));

TEST_P(FirstAccessAfterExchange, GivesTheWholeFieldOfABlockThatIsSyncedWhole) {
  for_each_plan([](const auto& exchange) {
    const int rank = world_rank();
    Array<int> u = on_both_sides({-1, rank, rank, rank, -1});
    write_unseen(side(), u, 2, 99);
    exchange(address_on(side(), u));
    if (discrete()) {
      EXPECT_TRUE(throws<Error>([&] { mark_modified(u, opposite(side())); }, {"both sides"}));
    }
    EXPECT_EQ(first_read_on(opposite(side()), u), (Ints{rank_after(-1), rank, 99, rank, rank_after(1)}));
  });
}

TEST_P(FirstAccessAfterExchange, GivesOnlyTheGhostsOfABlockThatIsSyncedInParts) {
  for_each_plan([](const auto& exchange) {
    const Side computes = opposite(side());
    Array<int> u = on_both_sides(Ints(5, -1));
    for (int step = 0; step < 3; ++step) {
      for (const std::size_t cell : {1U, 2U, 3U}) write_unseen(computes, u, cell, world_rank() + step);
      for (const std::size_t face : {1U, 3U}) sync_to(side(), u, face, 1);
      exchange(address_on(side(), u));
      sync_to(computes, u, 0, 1);  // the other ghost is left to tracking
    }
    EXPECT_NO_THROW(mark_modified(u.data(), 4, computes));
    const int own = world_rank() + 2;
    EXPECT_EQ(first_read_on(computes, u), (Ints{rank_after(-1) + 2, own, own, own, rank_after(1) + 2}));
  });
}

TEST_P(FirstAccessAfterExchange, GivesTheListedEntriesAndKeepsAFillOnTheOtherSide) {
  Array<int> u = on_both_sides({world_rank(), -1, -1, -1});
  {
    const std::array<mpi::Index, 2> sent = {0, 0};
    const std::array<mpi::Index, 2> received = {3, 1};
    mpi::IndexPlan plan(MPI_COMM_WORLD,
                        mpi::SendsAndReceives{4, {{rank_after(1), sent}}, {{rank_after(-1), received}}});
    fill(address_on(opposite(side()), u) + 1, 2, 7);
    exchange(plan, mpi::field(address_on(side(), u)));
  }
  EXPECT_EQ(first_read_on(opposite(side()), u), (Ints{world_rank(), rank_after(-1), 7, rank_after(-1)}));
}

TEST(BoundToGroupObjects, StopsOnceAnyOfThemIsReleased) {
  const Cartesian cartesian = ring();
  mpi::HaloPlan plan(cartesian, {.cells = {3, 1, 1}, .ghost = {1, 0, 0}});
  Group group({.label = "fields"});
  const std::array objects = {group.allocate<int>(5), group.allocate<int>(5), group.allocate<int>(5)};
  mpi::BoundExchange bound =
      plan.bind({mpi::field(device_ptr(objects[0])), mpi::field(device_ptr(objects[1]))});
  group.release(objects[2]);
  bound.enqueue({});
  MPI_Barrier(MPI_COMM_WORLD);
  group.release(objects[1]);
  EXPECT_TRUE(throws<Error>([&] { bound.enqueue({}); }, {"'fields'", "released"}));
}

TEST(FirstAccessAfter, ASum) {
  for (const Side side : {Side::Host, Side::Device}) {
    Array<int> u = on_both_sides({1, 1, 1});
    mpi::bind_allreduce(MPI_COMM_WORLD, address_on(side, u) + 1, 1, mpi::Reduce::Sum).enqueue({});
    EXPECT_EQ(first_read_on(opposite(side), u), (Ints{1, world_size(), 1}));
  }
}

TEST(FirstAccessAfter, AMigrationWhichLeavesTheFreedEntriesAlone) {
  for (const Side side : {Side::Host, Side::Device}) {
    Array<int> u = on_both_sides({-1, world_rank(), -1});
    mpi::Migration migration(MPI_COMM_WORLD);
    const std::array ranks = {-1, rank_after(1), -1};
    EXPECT_EQ(migration.prepare(ranks.data(), ranks.size()), 1U);
    migration.move({mpi::field(address_on(side, u))});
    for (const std::size_t added : {1U, 2U}) write_unseen(opposite(side), u, added, 9);
    EXPECT_NO_THROW(mark_modified(&u[1], 2, opposite(side)));
    EXPECT_EQ(first_read_on(opposite(side), u), (Ints{rank_after(-1), 9, 9}));
  }
}

TEST(FirstAccessAfter, AMessageThatIsShorterThanItsBuffer) {
  for (const Side side : {Side::Host, Side::Device}) {
    Array<int> u(3);
    fill(address_on(opposite(side), u), 3, 7);
    const int rank = world_rank();
    mpi::Request receive = mpi::irecv(address_on(side, u), 3, MPI_INT, rank_after(-1), 0, MPI_COMM_WORLD);
    mpi::isend(&rank, 1, MPI_INT, rank_after(1), 0, MPI_COMM_WORLD).wait();
    receive.wait();
    EXPECT_EQ(first_read_on(opposite(side), u), (Ints{rank_after(-1), 7, 7}));
  }
}

TEST(FirstAccessAfter, AMessageWhoseDatatypeHasGaps) {
  MPI_Datatype ends = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
  MPI_Type_commit(&ends);
  for (const std::size_t count : {1U, 2U, 2U}) {
    Array<int> u(7);
    fill(u.device_data(), 7, 0);
    const Ints sent = {1, 2, 3, 4};
    mpi::Request receive = mpi::irecv(&u[1], count, ends, rank_after(-1), 0, MPI_COMM_WORLD);
    mpi::isend(sent.data(), 2 * count, MPI_INT, rank_after(1), 0, MPI_COMM_WORLD).wait();
    receive.wait();
    EXPECT_EQ(first_read_on(Side::Device, u),
              count == 1 ? (Ints{0, 1, 0, 2, 0, 0, 0}) : (Ints{0, 1, 0, 2, 3, 0, 4}));
  }
  MPI_Type_free(&ends);
}

}  // namespace
}  // namespace twinmem::test
