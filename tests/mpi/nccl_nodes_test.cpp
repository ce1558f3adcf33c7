// NCCL between ranks that each pass for a node. twinmem keeps what it has learnt of a group of ranks, so each
// test has a run of its own.
#include <dlfcn.h>

#include <cstdlib>
#include <optional>
#include <thread>

#include "mpi/nccl_double.hpp"
#include "mpi/relay.hpp"

namespace twinmem::test {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

constexpr mpi::PlanOptions over_nccl = {.transport = Transport::Nccl, .timeout = 15s};

void exchange_once(Relay& relay, mpi::BoundExchange& halo, int step = 1) {
  relay.compute({});
  halo.enqueue({});
  EXPECT_TRUE(relay.is_after(step));
}

bool binds_with_nccl(const mpi::Plan& plan) { return bound_route(plan, mpi::Route::Kind::Nccl).has_value(); }

/// Runs a halo and a sum together: directly, from a `Graph`, and with only rank 0 using the graph. The
/// double follows NCCL's manual, which rules that out, so there all ranks use the graph.
void expect_right_halos_and_sums(const mpi::PlanOptions& options) {
  Relay relay(options, 256 * kib);
  Array<double> total(1);
  mpi::BoundExchange halo = relay.bind();
  mpi::BoundExchange sum =
      mpi::bind_allreduce(MPI_COMM_WORLD, total.device_data(), 1, mpi::Reduce::Sum, options);
  EXPECT_TRUE(binds_with_nccl(relay.plan));
  const OwnedStream stream;
  const auto step = [&](bool in_halves) {
    relay.compute(stream);
    if (in_halves) {
      halo.start(stream), sum.start(stream), halo.finish(stream), sum.finish(stream);
    } else {
      halo.enqueue(stream), sum.enqueue(stream);
    }
  };
  int steps = 0;
  for (const bool in_halves : {true, false}) {
    Graph graph(stream, [&] { step(in_halves); });
    for (const bool from_graph : {false, true, world_rank() == 0 || !on_backend("cuda")}) {
      total[0] = ++steps + world_rank();
      total.to_device(stream);
      from_graph ? graph.launch(stream) : step(in_halves);
      total.to_host(stream);
      stream.wait();
      EXPECT_EQ(total[0], (steps + ((world_size() - 1) / 2.0)) * world_size());
      EXPECT_TRUE(relay.is_after(steps));
    }
  }
  relay.compute(stream);
  relay.plan.exchange({relay.field()}, {.stream = stream});
  EXPECT_TRUE(relay.is_after(steps + 1));
  halo.check();
  sum.check();
}

/// The last rank's start of NCCL is set to go wrong.
void expect_staging_or_an_error(std::chrono::seconds timeout, std::string_view cause) {
  const Warnings warnings;
  Relay relay({.timeout = timeout});
  for (const int step : {1, 2}) {
    mpi::BoundExchange halo = relay.bind();
    exchange_once(relay, halo, step);
  }
  EXPECT_TRUE(mentions(relay.plan.explain(), {"staged", "NCCL could not start"}));
  EXPECT_TRUE(warnings.lines().size() == 1 && mentions(warnings.lines()[0], {"through MPI", cause}));
  EXPECT_TRUE(throws<Error>([&] { const Relay forced({.transport = Transport::Nccl, .timeout = timeout}); },
                            {cause}));
}

void expect_an_error_for_different_orders() {
  std::array relays = {Relay(over_nccl), Relay(over_nccl)};
  std::array halos = {relays[0].bind(), relays[1].bind()};
  const OwnedStream stream;
  const auto run = [&] {
    const std::size_t first = odd_one_out() ? 1 : 0;
    halos.at(first).enqueue(stream);
    halos.at(1 - first).enqueue(stream);
    stream.wait();
    halos.at(first).check();
  };
  EXPECT_TRUE(throws<Error>(run, {"different orders"}));
  for (mpi::BoundExchange& halo : halos)
    EXPECT_TRUE(throws<Error>([&] { halo.check(); }, {"different orders"}));
  MPI_Barrier(MPI_COMM_WORLD);
}

class NcclDoubled : public testing::Test {
 protected:
  NcclDoubled() {
    void* const library = dlopen(config().nccl_library.c_str(), RTLD_NOW);
    nccl_ = reinterpret_cast<decltype(&nccl_double_state)>(dlsym(library, "nccl_double_state"))();
  }

  NcclDouble& nccl() { return *nccl_; }
  /// Aborts and destruction run on threads of their own.
  bool all_handles_end() {
    for (int i = 0; i < 2000 && nccl().live_handles != 0; ++i) std::this_thread::sleep_for(10ms);
    return nccl().live_handles == 0;
  }

 private:
  SeparateNodes nodes_;
  NcclDouble* nccl_;
};

TEST_F(NcclDoubled, IsTakenWhereItIsFaster) {
  const SlowSends slow_mpi(50ms);
  Relay relay({});
  mpi::BoundExchange halo = relay.bind();
  EXPECT_TRUE(binds_with_nccl(relay.plan)) << relay.plan.explain();
  const int sends = nccl().sends;
  mpi::BoundExchange again = relay.bind();
  EXPECT_EQ(nccl().sends, sends) << "it is timed only once";
  exchange_once(relay, again);
  EXPECT_GT(nccl().sends, sends);
}

TEST_F(NcclDoubled, IsLeftWhereItIsSlower) {
  if (odd_one_out()) nccl().large_message_delay_ms = 300;
  Relay relay({});
  for (const int step : {1, 2}) {
    mpi::BoundExchange halo = relay.bind();
    const int sends = nccl().sends;
    exchange_once(relay, halo, step);
    EXPECT_EQ(nccl().sends, sends);
  }
  EXPECT_TRUE(mentions(relay.plan.explain(), {"staged", "not found to be faster"}));
  EXPECT_EQ(nccl().starts, 1);
  EXPECT_TRUE(all_handles_end());
}

TEST_F(NcclDoubled, CarriesOnlyTheSizesAtWhichItIsFaster) {
  nccl().small_message_delay_ms = 300;
  const SlowSends slow_mpi(30ms);
  for (const std::size_t width : {std::size_t{5}, mib}) {
    Relay relay({}, width);
    mpi::BoundExchange halo = relay.bind();
    EXPECT_EQ(bound_route(relay.plan, mpi::Route::Kind::Nccl).value().min_bytes, mib);
    EXPECT_TRUE(mentions(relay.plan.explain(), {"use nccl", "MiB or more"}));
    const int sends = nccl().sends;
    exchange_once(relay, halo);
    EXPECT_EQ(nccl().sends > sends, width == mib);
  }
}

/// It runs with a GPU-aware MPI.
TEST_F(NcclDoubled, IsNotUsedBesideDirect) {
  const SlowSends slow_mpi(30ms);
  Relay relay({});
  mpi::BoundExchange halo = relay.bind();
  EXPECT_TRUE(mentions(relay.plan.explain(), {": direct", "bound exchanges use staged"}));
  exchange_once(relay, halo);
  EXPECT_EQ(nccl().starts, 0);
}

TEST_F(NcclDoubled, HasOneCommunicatorForAGroupOfRanksInAnyOrder) {
  expect_right_halos_and_sums(over_nccl);
  MPI_Comm reversed = MPI_COMM_NULL;
  PMPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank(), &reversed);
  const std::array<mpi::Index, 1> first = {0};
  const int next_in_reversed = (world_size() - world_rank()) % world_size();
  mpi::IndexPlan plan(reversed, mpi::SendsOnly{1, {{next_in_reversed, first}}}, over_nccl);
  MPI_Comm_free(&reversed);
  Array<int> values = on_the_device<int>({world_rank(), -1});
  plan.bind({mpi::field(values.data())}).enqueue({});
  EXPECT_EQ(values_of(values), (std::vector{world_rank(), rank_after(1)}));
  EXPECT_EQ(nccl().starts, 1);
}

TEST_F(NcclDoubled, FindsBoundExchangesInDifferentOrders) {
  expect_an_error_for_different_orders();
  expect_right_halos_and_sums(over_nccl);
  EXPECT_EQ(nccl().starts, 2) << "a new communicator takes the place of the one that was aborted";
}

TEST_F(NcclDoubled, FindsPlainExchangesInDifferentOrders) {
  std::array relays = {Relay(over_nccl), Relay(over_nccl)};
  for (Relay& relay : relays) relay.plan.exchange({relay.field()});
  Relay& first = relays.at(odd_one_out() ? 1 : 0);
  Relay& second = relays.at(odd_one_out() ? 0 : 1);
  const OwnedStream stream;
  const auto run = [&] {
    mpi::Exchange one = first.plan.begin({first.field()}, {.stream = stream});
    mpi::Exchange other = second.plan.begin({second.field()}, {.stream = stream});
    one.end();
  };
  EXPECT_TRUE(throws<Error>(run, {"different orders"}));
}

TEST_F(NcclDoubled, ThatFailsToStartOnOneRankIsAbortedOnAll) {
  nccl().start_fails = odd_one_out();
  expect_staging_or_an_error(1000s, "ncclCommInitRank failed");
  if (std::getenv("TEST_NCCL_ONLY_BLOCKS") == nullptr || odd_one_out()) {
    EXPECT_TRUE(all_handles_end());
  }
}

TEST_F(NcclDoubled, ThatHangsInItsStartIsGivenUpAtTheTimeout) {
  nccl().start_hangs = odd_one_out();
  expect_staging_or_an_error(1s, "ncclCommInitRank took more than 1 s");
  if (std::getenv("TEST_NCCL_ONLY_BLOCKS") == nullptr) {
    EXPECT_TRUE(all_handles_end());
  }
}

TEST_F(NcclDoubled, ThatCannotConnectIsGivenUpAtTheTimeout) {
  nccl().loses_messages = odd_one_out();
  expect_staging_or_an_error(1s, "connecting NCCL took more than 1 s");
  EXPECT_TRUE(all_handles_end());
}

/// The real NCCL on one GPU, over the loopback interface. It takes ranks with different host ids for nodes.
class NcclOverLoopback : public testing::Test {
 protected:
  NcclOverLoopback() {
    setenv("NCCL_HOSTID", ("rank" + std::to_string(world_rank())).c_str(), 1);
    setenv("NCCL_NET", "Socket", 1);
    setenv("NCCL_NET_PLUGIN", "none", 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("NCCL_IB_DISABLE", "1", 1);
    setenv("NCCL_RAS_ENABLE", "0", 1);
  }

 private:
  SeparateNodes nodes_;
};

TEST_F(NcclOverLoopback, CarriesAHaloAndASum) { expect_right_halos_and_sums(over_nccl); }

TEST_F(NcclOverLoopback, IsTakenOnceStagingIsSlower) {
  const SlowSends slow_mpi(50ms);
  expect_right_halos_and_sums({.timeout = 15s});
}

TEST_F(NcclOverLoopback, FindsBoundExchangesInDifferentOrders) { expect_an_error_for_different_orders(); }

TEST_F(NcclOverLoopback, ThatFailsToStartOnOneRankIsGivenUpOnAll) {
  if (odd_one_out()) setenv("NCCL_NET", "NoSuchNetwork", 1);
  expect_staging_or_an_error(15s, "ncclCommInitRank failed");
}

}  // namespace
}  // namespace twinmem::test
