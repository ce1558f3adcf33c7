// Waits that no other test depends on; dev-scripts/remove-waits finds them.
#include <algorithm>
#include <stdexcept>
#include <thread>

#include "mpi/relay.hpp"
#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

const std::vector<mpi::Index> first_entry = {0};

mpi::SendsOnly first_entry_to(int rank) { return {1, {{rank, first_entry}}}; }

TEST(MpiWaits, ARebuildWaitsForTheLastUnpack) {
  mpi::IndexPlan plan(MPI_COMM_WORLD, first_entry_to(rank_after(1)));
  Array<int> values(2, {.kind = AllocKind::Device});
  const OwnedStream stream;
  mpi::Exchange exchange = plan.begin({mpi::field(values.data())}, {.stream = stream});
  const LateWork before_the_unpack(stream);
  exchange.end();
  plan.rebuild(first_entry_to(rank_after(1)));
  EXPECT_TRUE(before_the_unpack.over());
}

TEST(MpiWaits, AbandoningAnExchangeWaitsForItsKernels) {
  mpi::IndexPlan plan(MPI_COMM_SELF, first_entry_to(0));
  Array<int> values(2, {.kind = AllocKind::Device});
  const OwnedStream stream;
  std::optional<LateWork> work;
  EXPECT_TRUE(throws<std::logic_error>([&] {
    const mpi::Exchange abandoned = plan.begin({mpi::field(values.data())}, {.stream = stream});
    work.emplace(stream);
    throw std::logic_error("unwinding");
  }));
  EXPECT_TRUE(work->over());
}

TEST(MpiWaits, ABufferIsNotReplacedWhileAnUnpackMayReadIt) {
  std::vector<std::pair<int, Transport>> ways = {{world_rank(), Transport::Auto}};
  for (const Transport transport : transports()) ways.emplace_back(rank_after(1), transport);
  for (const auto& [peer, transport] : ways) {
    mpi::IndexPlan plan(MPI_COMM_WORLD, first_entry_to(peer), {.transport = transport});
    Array<int> small = on_the_device<int>({7, 0});
    Array<int> large(2 * mib, {.kind = AllocKind::Device});
    const mpi::Field wide = mpi::field(large.data()).components(mib, mpi::ComponentAxis::First);
    const OwnedStream stream;
    mpi::Exchange exchange = plan.begin({mpi::field(small.data())}, {.stream = stream});
    const LateWork before_the_unpack(stream);
    exchange.end();
    plan.exchange({wide}, {.stream = stream});
    const bool reads_in_place = uses(plan, mpi::Route::Kind::Ipc);  // and replaces nothing
    EXPECT_TRUE(reads_in_place || before_the_unpack.over());
    EXPECT_EQ(values_of(small), (std::vector{7, 7}));
  }
}

TEST(MpiWaits, AnIpcExchangeDoesNotWaitForItsStream) {
  if (!discrete() || world_size() == 1) GTEST_SKIP();
  mpi::IndexPlan plan(MPI_COMM_WORLD, first_entry_to(rank_after(1)), {.transport = Transport::Ipc});
  Array<int> values = on_the_device<int>({0, 0});
  const OwnedStream stream;
  for (int i = 0; i < 4; ++i) plan.exchange({mpi::field(values.data())}, {.stream = stream});
  Barrier barrier(stream);
  fill(values.data(), 1, world_rank(), stream);
  plan.exchange({mpi::field(values.data())}, {.stream = stream});
  EXPECT_TRUE(barrier.lift());
  EXPECT_EQ(values_of(values), (std::vector{world_rank(), rank_after(-1)}));
}

TEST(MpiWaits, MessagesFollowEarlierWorkOnBothEnds) {
  int value = 0;
  Array<int> received(1, {.kind = AllocKind::Device});
  const OwnedStream stream;
  stall(stream);
  stream.enqueue([&] { value = 5; });
  mpi::Request in = mpi::irecv(received.data(), 1, MPI_INT, 0, 0, MPI_COMM_SELF);
  mpi::isend(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, stream).wait();
  if (discrete()) {  // on cpu, MPI itself holds the buffer until the wait
    stall(stream);
    fill(received.data(), 1, -1, stream);
  }
  in.wait();
  EXPECT_EQ(values_of(received), std::vector{5});
}

TEST(MpiWaits, AnExchangeOnTheHostFollowsTheLastUnpackOnAnotherStream) {
  mpi::IndexPlan plan(MPI_COMM_WORLD, first_entry_to(rank_after(1)), {.transport = Transport::Staged});
  Array<int> first = on_the_device<int>({7, 0});
  std::array second = {9, 0};
  const OwnedStream stream;
  const OwnedStream other;
  mpi::Exchange exchange = plan.begin({mpi::field(first.data())}, {.stream = stream});
  stall(stream);
  exchange.end();
  plan.exchange({mpi::field(second.data())}, {.stream = other});
  EXPECT_EQ(values_of(first), (std::vector{7, 7}));
  EXPECT_EQ(second[1], 9);
}

TEST(MpiWaits, ABeginWithNoStreamHasReadItsFieldsOnReturn) {
  mpi::IndexPlan plan(MPI_COMM_SELF, first_entry_to(0));
  Array<std::uint8_t> values = on_the_device<std::uint8_t>({7, 0});
  const OwnedStream stream;
  mpi::Exchange exchange = plan.begin({mpi::field(values.data())});
  device_set(values.data(), 1, 9, stream);
  stream.wait();
  exchange.end();
  EXPECT_EQ(values_of(values), (Bytes{9, 7}));
}

TEST(MpiWaits, AnExchangeThatFailsAtOnceWaitsForTheUnpackBeforeIt) {
  const Warnings warnings;
  mpi::IndexPlan plan(MPI_COMM_SELF, first_entry_to(0));
  Array<int> first = on_the_device<int>({7, 0});
  std::array second = {9, 0};
  const OwnedStream stream;
  const OwnedStream other;
  mpi::Exchange exchange = plan.begin({mpi::field(first.data())}, {.stream = stream});
  const LateWork before_the_unpack(stream);
  exchange.end();
  other.enqueue([] { throw std::runtime_error("bad physics"); });
  EXPECT_TRUE(throws<Error>([&] { plan.exchange({mpi::field(second.data())}, {.stream = other}); }));
  EXPECT_TRUE(before_the_unpack.over());
}

TEST(MpiWaits, DestroyingAPlanWaitsForItsLastUnpack) {
  std::optional<mpi::IndexPlan> plan(std::in_place, MPI_COMM_SELF, first_entry_to(0));
  Array<int> values(2, {.kind = AllocKind::Device});
  const OwnedStream stream;
  mpi::Exchange exchange = plan->begin({mpi::field(values.data())}, {.stream = stream});
  const LateWork before_the_unpack(stream);
  exchange.end();
  plan.reset();
  EXPECT_TRUE(before_the_unpack.over());
}

TEST(MpiWaits, TrimmingWaitsForTheRoundOfADestroyedExchange) {
  mpi::IndexPlan plan(MPI_COMM_SELF, first_entry_to(0));
  Array<int> values(2, {.kind = AllocKind::Device});
  const OwnedStream stream;
  mpi::BoundExchange halo = plan.bind({mpi::field(values.data())});
  manager().trim();
  const LateWork before_the_round(stream);
  halo.enqueue(stream);
  halo = {};
  manager().trim();
  EXPECT_TRUE(before_the_round.over());
}

TEST(MpiWaits, ABoundRoundWithNoStreamFollowsAllWork) {
  Relay relay({});
  mpi::BoundExchange halo = relay.bind();
  const OwnedStream stream;
  stall(stream);
  relay.compute(stream);
  halo.enqueue({});
  EXPECT_TRUE(relay.is_after(1));
}

TEST(MpiWaits, AnOutboxIsNotGivenBackBeforeItHasBeenRead) {
  if (!discrete() || world_size() == 1) GTEST_SKIP();
  const bool sends = world_rank() == 1;
  mpi::IndexPlan plan(MPI_COMM_WORLD, sends ? first_entry_to(0) : mpi::SendsOnly{1, {}},
                      {.transport = Transport::Ipc});
  std::vector<Array<int>> rounds;
  for (int round = 0; round < 12; ++round) rounds.push_back(on_the_device<int>({round, -1}));
  const OwnedStream stream;
  for (Array<int>& values : rounds) {
    if (world_rank() == 0) stream.enqueue([] { std::this_thread::sleep_for(std::chrono::milliseconds(10)); });
    plan.exchange({mpi::field(values.data())}, {.stream = stream});
    if (sends) stream.wait();
  }
  for (int round = 0; const Array<int>& values : rounds) {
    EXPECT_EQ(values_of(values)[1], world_rank() == 0 ? round : -1);
    ++round;
  }
}

/// Moves four entries on a stream of its own, and returns the three that are left, in order.
std::vector<int> three_after_move(mpi::Migration& migration, Array<int>& values) {
  const OwnedStream stream;
  migration.move({mpi::field(values.data())}, stream);
  stream.wait();
  std::vector left = values_of(values);
  left.pop_back();
  std::ranges::sort(left);
  return left;
}

TEST(MpiWaits, AMoveFollowsItsPrepareOnAnotherStream) {
  mpi::Migration migration(MPI_COMM_SELF);
  const Array<int> ranks = on_the_device<int>({0, -1, 0, 0});
  Array<int> values = on_the_device<int>({10, 11, 12, 13});
  const OwnedStream stream;
  migration.prepare(ranks.data(), 4, stream);
  EXPECT_EQ(three_after_move(migration, values), (std::vector{10, 12, 13}));
}

TEST(MpiWaits, APrepareFollowsTheOneBeforeItOnAnotherStream) {
  mpi::Migration migration(MPI_COMM_SELF);
  const Array<int> discarded = on_the_device<int>({-1, 0, -1, 0});
  const Array<int> ranks = on_the_device<int>({0, -1, 0, 0});
  Array<int> values = on_the_device<int>({10, 11, 12, 13});
  const std::array<OwnedStream, 2> streams;
  migration.prepare(discarded.data(), 4, streams[0]);
  migration.prepare(ranks.data(), 4, streams[1]);
  streams[1].wait();
  streams[0].wait();
  EXPECT_EQ(three_after_move(migration, values), (std::vector{10, 12, 13}));
}

TEST(MpiWaits, APrepareWithNoStreamHasWrappedThePositionsOnReturn) {
  mpi::Migration migration(MPI_COMM_SELF);
  migration.set_boxes({1, {{0}, {1}}, {true}}, std::vector<mpi::Bounds>{{{0}, {1}}});
  Array<double> position = on_the_device<double>({1.25});
  Array<double> seen(1, {.kind = AllocKind::Device});
  const OwnedStream stream;
  migration.prepare({mpi::field(position.data())}, 1);
  copy(seen.data(), position.data(), 1, stream);
  stream.wait();
  EXPECT_EQ(values_of(seen), std::vector{0.25});
}

}  // namespace
}  // namespace twinmem::test
