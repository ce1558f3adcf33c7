// A bound exchange is cheap, involves only its own ranks, and gives everything back.
#include <chrono>
#include <filesystem>

#include "mpi/relay.hpp"

namespace twinmem::test {
namespace {

std::ptrdiff_t open_files() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

std::size_t reserved_after_trim() {
  MPI_Barrier(MPI_COMM_WORLD);
  manager().trim();
  return manager().stats().reserved_bytes;
}

mpi::BoundExchange sum_of(double* value, MPI_Comm comm, Transport transport = Transport::Auto) {
  return mpi::bind_allreduce(comm, value, 1, mpi::Reduce::Sum, {.transport = transport});
}

TEST(BoundCost, SmallOnesShareTheirMemoryFilesAndCommunicator) {
  if (world_size() > 3) GTEST_SKIP();
  on_each_transport([](Transport transport) {
    constexpr std::size_t count = 40;
    Array<double> values = on_the_device(std::vector(count, 1.0));
    std::vector<mpi::BoundExchange> sums;
    sums.push_back(sum_of(values.data(), MPI_COMM_WORLD, transport));
    sums.front().enqueue({});
    const std::size_t bytes = manager().stats().reserved_bytes;
    const std::ptrdiff_t files = open_files();
    const int communicators = live_communicators();
    while (sums.size() < count) {
      sums.push_back(sum_of(values.data() + sums.size(), MPI_COMM_WORLD, transport));
      sums.back().enqueue({});
    }
    EXPECT_LE(manager().stats().reserved_bytes, bytes + (4 * mib));
    EXPECT_LE(open_files(), files + 4);
    EXPECT_LE(live_communicators(), communicators);
    EXPECT_EQ(values_of(values), std::vector<double>(count, world_size()));
  });
}

TEST(BoundCost, BindingAndDestroyingWaitForNoRankOutside) {
  if (world_size() != 2 || transports().front() == Transport::Nccl) GTEST_SKIP();
  Relay relay({});
  mpi::BoundExchange halo = relay.bind();
  if (binding_blocks(relay.plan)) GTEST_SKIP() << "bound exchanges block here";
  const OwnedStream stream;
  const OwnedStream other;
  Array<double> value = on_the_device(std::vector{3.0, 3.0, 3.0});
  mpi::HaloPlan alone(MPI_COMM_SELF, {{1}, {1}}, {{0, 0}}, {.transport = Transport::Staged});
  Array<char> unused(mib, {.kind = AllocKind::Device});
  relay.compute(stream);
  if (world_rank() == 0) {
    halo.enqueue(stream);
    unused.reset();  // Reusing its memory would wait for every stream.
    for (int i = 0; i < 20; ++i) {
      sum_of(value.data(), MPI_COMM_SELF).enqueue(other);
      alone.bind({mpi::field(value.data())}).enqueue(other);
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank() == 1) halo.enqueue(stream);
  EXPECT_TRUE(relay.is_after(1));
}

TEST(BoundCost, APlanIsDestroyedWithoutWaitingForItsPeersStream) {
  if (world_size() != 2 || transports().front() == Transport::Nccl) GTEST_SKIP();
  Relay relay({.transport = Transport::Ipc});
  const mpi::BoundExchange halo = relay.bind();
  if (binding_blocks(relay.plan)) GTEST_SKIP() << "bound exchanges block here";
  const OwnedStream stream;
  relay.plan.exchange({relay.field()});
  std::optional<Barrier> before_packing;
  if (world_rank() == 1) before_packing.emplace(stream);
  relay.compute(stream);
  relay.plan.exchange({relay.field()}, {.stream = stream});
  if (world_rank() == 0) const mpi::HaloPlan destroyed = std::move(relay.plan);
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_TRUE(!before_packing || before_packing->lift());
  stream.wait();
  EXPECT_EQ(peek(relay.row.data(), 1), Bytes{static_cast<std::uint8_t>(world_rank() == 0 ? 3 : 1)});
}

TEST(BoundCost, PlansReuseTheBuffersOfEarlierOnesWhileAStreamWaitsForAPeer) {
  if (world_size() != 2 || !on_backend("sim") || transports().front() == Transport::Nccl) GTEST_SKIP();
  Relay relay({.transport = Transport::Ipc});
  mpi::BoundExchange halo = relay.bind();
  Array<double> values(3, {.kind = AllocKind::Device});
  const OwnedStream stream;
  const OwnedStream other;
  const auto use_plans = [&](int count) {
    for (int i = 0; i < count; ++i) {
      mpi::HaloPlan plan(ring(), {{1}, {1}}, {.transport = Transport::Ipc});
      plan.exchange({mpi::field(values.data())}, {.stream = other});
      other.wait();
    }
  };
  if (world_rank() == 0) halo.enqueue(stream);
  use_plans(5);
  const std::size_t bytes = manager().stats().reserved_bytes;
  const std::ptrdiff_t files = open_files();
  const int communicators = live_communicators();
  use_plans(40);
  EXPECT_LE(manager().stats().reserved_bytes, bytes + (4 * mib));
  EXPECT_LE(open_files(), files + 6);
  EXPECT_LE(live_communicators(), communicators + 4);
  if (world_rank() == 1) halo.enqueue(stream);
  stream.wait();
}

TEST(BoundCost, TrimGivesEverythingBackInWhateverOrderTheRanksDestroyIt) {
  if (world_size() > 3) GTEST_SKIP();
  on_each_transport([](Transport transport) {
    Relay relay({.transport = transport}, 8 * mib);
    const OwnedStream stream;
    const std::size_t before = reserved_after_trim();
    mpi::BoundExchange halo = relay.bind();
    stall(stream);
    halo.enqueue(stream);
    for (int turn = 0; turn < world_size(); ++turn) {
      if (turn == world_rank()) halo = {};
      MPI_Barrier(MPI_COMM_WORLD);
    }
    stream.wait();
    reserved_after_trim();  // On a busy machine, a peer may be late for this one.
    if (std::getenv("TEST_THREAD_LEVEL") == nullptr) {
      EXPECT_LE(reserved_after_trim(), before + (4 * mib));
    }
  });
}

TEST(BoundCost, EverythingGoesBackAfterAFailureThatLeavesMessagesUnreceived) {
  if (world_size() != 2 || transports().front() == Transport::Nccl) GTEST_SKIP();
  on_each_transport([](Transport transport) {
    free_unused_communicators();
    const int communicators = live_communicators();
    const std::size_t before = reserved_after_trim();
    for (const bool bound : {true, false}) {
      Relay relay({.transport = transport, .timeout = std::chrono::milliseconds(300)}, 8 * mib);
      mpi::BoundExchange halo = relay.bind();
      if (world_rank() == 0) {
        EXPECT_TRUE(throws<Error>([&] { bound ? halo.enqueue({}) : relay.plan.exchange({relay.field()}); },
                                  {"did not answer"}));
      }
      MPI_Barrier(MPI_COMM_WORLD);
    }
    free_unused_communicators();
    reserved_after_trim();
    EXPECT_LE(reserved_after_trim(), before + (4 * mib));
    free_unused_communicators();
    EXPECT_EQ(live_communicators(), communicators);
  });
}

/// This runs with an MPI that has tags for 16 bound exchanges.
TEST(FewTags, AreReusedOnceEveryRankHasFinishedWithThem) {
  Array<double> values = on_the_device(std::vector(2, 0.0));
  mpi::BoundExchange lasting = sum_of(values.data(), MPI_COMM_WORLD, Transport::Staged);
  std::vector<mpi::BoundExchange> kept;
  for (int i = 0; i < 100; ++i) {
    mpi::BoundExchange passing = sum_of(values.data() + 1, MPI_COMM_WORLD, Transport::Staged);
    fill(values.data(), 1, 1.0);
    fill(values.data() + 1, 1, 10.0);
    lasting.start({}), passing.enqueue({}), lasting.finish({});
    EXPECT_EQ(values_of(values), (std::vector{2.0, 20.0}));
    if (i % 25 == 0 && odd_one_out()) kept.push_back(std::move(passing));
  }
  EXPECT_TRUE(throws<Error>(
      [&] {
        while (kept.size() < 100) kept.push_back(sum_of(values.data(), MPI_COMM_WORLD, Transport::Staged));
      },
      {"tags for 16 bound exchanges"}));
}

}  // namespace
}  // namespace twinmem::test
