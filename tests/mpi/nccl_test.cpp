// When NCCL is chosen. What it carries is covered by the other tests, run with `TEST_NCCL`.
#include "mpi/relay.hpp"

namespace twinmem::test {
namespace {

/// It runs where NCCL can be loaded, and each rank has a device of its own.
TEST(Nccl, ServesWhenAskedForAndIsTimedForBoundExchangesBetweenHosts) {
  EXPECT_TRUE(mentions(Relay({.transport = Transport::Nccl}).plan.explain(), {"nccl (asked for)"}));
  Relay relay({});
  mpi::BoundExchange halo = relay.bind();
  const bool timed = std::ranges::any_of(relay.plan.routes().peers, [](const mpi::PeerRoutes& peer) {
    return static_cast<bool>(mentions(peer.bound->reason, {"faster than staging"}));
  });
  EXPECT_EQ(timed, std::getenv("TEST_TWO_HOSTS") != nullptr) << relay.plan.explain();
  relay.compute({});
  halo.enqueue({});
  EXPECT_TRUE(relay.is_after(1));
}

/// It runs where NCCL can be loaded, and the ranks share one device.
TEST(NcclOnOneDevice, IsPassedOver) {
  Relay relay({.transport = Transport::Nccl});
  EXPECT_TRUE(mentions(relay.plan.explain(), {"ipc", "not nccl", "share a GPU"}));
  relay.compute({});
  relay.bind().enqueue({});
  EXPECT_TRUE(relay.is_after(1));
}

TEST(WithoutNccl, AskingForItIsAnErrorOnEveryRank) {
  if (!on_backend("sim") || !config().nccl_library.empty()) GTEST_SKIP();
  const Transport transport = world_rank() == 0 ? Transport::Nccl : Transport::Auto;
  EXPECT_TRUE(throws<Error>([&] { const Relay relay({.transport = transport}); }, {"'nccl' was asked for"}));
}

}  // namespace
}  // namespace twinmem::test
