// These tests check what the report says of plans and messages. tests/page checks that the late rank is
// named.
#include <thread>

#include "mpi/message_costs.hpp"
#include "mpi/relay.hpp"

namespace twinmem::test {
namespace {

Report report_from_now() {
  start_report();
  return report();
}

void delay_the_last_rank() {
  MPI_Barrier(MPI_COMM_WORLD);
  if (odd_one_out() && world_size() > 1) std::this_thread::sleep_for(std::chrono::milliseconds(60));
}

std::map<int, std::size_t> to_both_neighbours(std::size_t bytes) {
  std::map<int, std::size_t> bytes_to;
  for (const int side : {-1, 1}) bytes_to[rank_after(side)] += bytes;
  return bytes_to;
}

TEST(MessageReport, CountsRoundsAndBytesForEachPeer) {
  on_each_transport([](Transport transport) {
    const Report before = report_from_now();
    Relay relay({.transport = transport}, 128);
    mpi::BoundExchange halo = relay.bind();
    const OwnedStream stream;
    relay.plan.exchange({relay.field()}, {.stream = stream});
    relay.plan.begin({relay.field()}, {.stream = stream}).end();
    halo.start(stream);
    halo.finish(stream);
    const auto two_rounds = [&] { halo.enqueue(stream), halo.enqueue(stream); };
    if (binding_blocks(relay.plan)) {
      for (int launch = 0; launch < 3; ++launch) two_rounds();
    } else {
      Graph graph(stream, two_rounds);
      for (int launch = 0; launch < 3; ++launch) graph.launch(stream);
    }
    stream.wait();
    const MessageCost plain = cost_of("HaloPlan", before);
    const MessageCost bound = cost_of("HaloPlan::bind", before);
    EXPECT_EQ(std::pair(plain.calls, bound.calls), std::pair(2UL, 7UL));
    if (world_size() == 1) return;
    EXPECT_EQ(std::pair(plain.bytes_sent, bound.bytes_sent), std::pair(512UL, 1792UL));
    EXPECT_EQ(plain.bytes_to, to_both_neighbours(256));
    EXPECT_EQ(bound.bytes_to, to_both_neighbours(896));
    const std::vector<mpi::PeerRoutes> peers = relay.plan.routes().peers;
    const mpi::Route route = std::ranges::find(peers, rank_after(1), &mpi::PeerRoutes::rank)->bound.value();
    EXPECT_EQ(bound.transports, std::set{std::string(name_of(route.kind))});
  });
  EXPECT_TRUE(mentions(to_table(report()), {"HaloPlan::bind", "Waiting"}));
  EXPECT_TRUE(mentions(to_json(report()), {R"("operation": "HaloPlan::bind")"}));
}

TEST(MessageReport, AWaitCountsForThePeerThatIsLate) {
  if (world_size() != 2) GTEST_SKIP();
  on_each_transport([](Transport transport) {
    const Report before = report_from_now();
    Relay relay({.transport = transport});
    mpi::BoundExchange halo = relay.bind();
    const OwnedStream stream;
    relay.plan.exchange({relay.field()});
    delay_the_last_rank();
    relay.plan.exchange({relay.field()});
    delay_the_last_rank();
    halo.enqueue(stream);
    stream.wait();
    halo.check();
    if (odd_one_out()) return;
    EXPECT_TRUE(cost_of("HaloPlan", before).wait_for.contains(1));
    EXPECT_GT(cost_of("HaloPlan::bind", before).wait_seconds, 0);
    EXPECT_EQ(cost_of("HaloPlan::bind", before).wait_for.contains(1),
              !bound_route(relay.plan, mpi::Route::Kind::Nccl) || binding_blocks(relay.plan));
  });
}

TEST(MessageReport, KeepsAWaitThatEndsInATimeout) {
  if (world_size() != 2) GTEST_SKIP();
  const Report before = report_from_now();
  Relay relay({.transport = Transport::Staged, .timeout = std::chrono::milliseconds(50)});
  mpi::BoundExchange halo = relay.bind();
  if (!odd_one_out() && !binding_blocks(relay.plan)) {
    const OwnedStream stream;
    halo.enqueue(stream);
    EXPECT_THROW(stream.wait(), Error);
    EXPECT_TRUE(cost_of("HaloPlan::bind", before).wait_for.contains(1));
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST(MessageReport, HasARowForEachKindOfCall) {
  const Report before = report_from_now();
  mpi::HaloPlan plan(ring(), {.cells = {4, 1, 1}, .ghost = {1, 0, 0}});
  Array<double> values = on_the_device(std::vector<double>(6));
  plan.reduce({mpi::Reduction::sum(mpi::field(values.data()))});
  mpi::bind_allreduce(MPI_COMM_WORLD, values.data(), 6, mpi::Reduce::Sum).enqueue({});
  EXPECT_EQ(cost_of("HaloPlan::reduce", before).calls, 1U);
  EXPECT_EQ(cost_of("bind_allreduce", before).calls, 1U);

  mpi::Migration migration(MPI_COMM_WORLD);
  const std::vector<int> destinations(6, rank_after(1));
  migration.prepare(destinations.data(), 6);
  migration.move({mpi::field(values.data())});
  EXPECT_EQ(cost_of("Migration", before).bytes_to[rank_after(1)], world_size() > 1 ? 48U : 0U);

  const mpi::Domain domain = {.axes = 1, .cells = {6 * world_size()}};
  mpi::Redistribution gather(MPI_COMM_WORLD, domain, {{mpi::decompose(MPI_COMM_WORLD, domain)}},
                             {{{{}, domain.cells}}});
  std::vector<double> whole(static_cast<std::size_t>(domain.cells[0]));
  gather.copy({{mpi::field(values.data()), mpi::field(whole.data())}});
  // A rank's own part is a message only if it changes sides.
  EXPECT_EQ(cost_of("Redistribution", before).bytes_to[rank_after(1)],
            world_size() > 1 || discrete() ? 48U : 0U);

  mpi::Request receive = mpi::irecv(whole.data(), 6, MPI_DOUBLE, rank_after(-1), 0, MPI_COMM_WORLD);
  mpi::isend(values.data(), 5, MPI_DOUBLE, rank_after(1), 0, MPI_COMM_WORLD).wait();
  receive.wait();
  EXPECT_EQ(cost_of("isend", before).bytes_to[rank_after(1)], 40U);
  EXPECT_TRUE(cost_of("irecv", before).wait_for.contains(rank_after(-1)));
}

TEST(MessageReport, ShortLivedPlansOfOneLineShareARow) {
  const std::size_t rows = report_from_now().messages.size();
  std::array<int, 3> row = {};
  for (int i = 0; i < 5; ++i)
    mpi::HaloPlan(ring(), {.cells = {1, 1, 1}, .ghost = {1, 0, 0}}).exchange({mpi::field(row.data())});
  EXPECT_LE(report().messages.size(), rows + 1);
}

}  // namespace
}  // namespace twinmem::test
