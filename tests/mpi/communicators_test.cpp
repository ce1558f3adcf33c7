// `MPI_Comm_free` is collective, so all ranks must free the same communicators, in the same call.
#include <optional>

#include "mpi/relay.hpp"

namespace twinmem::test {
namespace {

bool is_alike_on_all_ranks(int number) {
  std::array least = {number, -number};
  MPI_Allreduce(MPI_IN_PLACE, least.data(), 2, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  return least[0] == -least[1];
}

TEST(Communicators, AreNotFreedByARankThatIsAloneInDestroyingItsPlan) {
  free_unused_communicators();
  const int before = live_communicators();
  std::optional<Relay> relay(std::in_place, mpi::PlanOptions{.transport = Transport::Staged});
  const int with_plan = live_communicators();
  if (odd_one_out()) relay.reset();
  EXPECT_EQ(live_communicators(), with_plan);
  free_unused_communicators();
  EXPECT_TRUE(is_alike_on_all_ranks(live_communicators() - before));
  relay.reset();
  free_unused_communicators();
  EXPECT_EQ(live_communicators(), before);
}

TEST(Communicators, AreKeptByAllRanksIfAMessageIsLeftOnOne) {
  if (world_size() == 1) GTEST_SKIP();
  free_unused_communicators();
  const int before = live_communicators();
  {
    Relay relay({.transport = Transport::Staged, .timeout = std::chrono::milliseconds(200)});
    if (world_rank() == 0) {
      EXPECT_TRUE(throws<Error>([&] { relay.plan.exchange({relay.field()}); }, {"did not answer"}));
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  free_unused_communicators();
  EXPECT_TRUE(is_alike_on_all_ranks(live_communicators() - before));
}

TEST(Communicators, OfSomeRanksAreFreedWhenAllRanksMakeAPlan) {
  free_unused_communicators();
  const int before = live_communicators();
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank() % 2, 0, &half);
  {
    const mpi::IndexPlan first(half, mpi::SendsOnly{});
    const mpi::IndexPlan second(half, mpi::SendsOnly{});
  }
  MPI_Comm_free(&half);
  free_unused_communicators();
  EXPECT_EQ(live_communicators(), before);
}

}  // namespace
}  // namespace twinmem::test
