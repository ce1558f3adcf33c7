// Waits that no other test depends on; dev-scripts/remove-waits finds them.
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

}  // namespace
}  // namespace twinmem::test
