// These tests count the collective calls that reach MPI, since each one costs more on more ranks.
#include <chrono>
#include <optional>

#include <twinmem/sim.hpp>

#include "mpi/relay.hpp"

namespace twinmem::test {
namespace {

const mpi::Grid cube_grid = {{4, 4, 4}, {1, 1, 1}};

TEST(Collectives, MakingAHaloPlanTakesAtMostFive) {
  std::vector<int> sizes(3);
  MPI_Dims_create(world_size(), 3, sizes.data());
  const Cartesian comm(sizes, {1, 0, 1});
  std::vector<mpi::Neighbours> axes(3);
  for (int axis = 0; mpi::Neighbours & ends : axes) MPI_Cart_shift(comm, axis++, 1, &ends.lower, &ends.upper);
  for (const Transport transport : transports()) {
    // The second time, the communicators of the first plans are freed too.
    for (int again = 0; again < 2; ++again) {
      const mpi::PlanOptions options = {.transport = transport, .timeout = std::chrono::seconds(100)};
      const int cartesian = count_collectives([&] { const mpi::HaloPlan plan(comm, cube_grid, options); });
      EXPECT_GT(cartesian, 0);
      EXPECT_LE(cartesian, 5);
      EXPECT_LE(count_collectives([&] { const mpi::HaloPlan plan(comm, cube_grid, axes, options); }), 5);
    }
  }
}

TEST(Collectives, BindingTakesAtMostFive) {
  Array<double> values(3);
  for (const bool between_nodes : {false, true}) {
    std::optional<SeparateNodes> nodes;
    if (between_nodes && on_backend("cuda")) continue;  // The first bind between nodes would start NCCL.
    if (between_nodes) nodes.emplace();
    for (const Transport transport : transports()) {
      Relay relay({.transport = transport});
      std::vector<mpi::BoundExchange> bound;
      const auto bind_sum = [&] {
        bound.push_back(mpi::bind_allreduce(MPI_COMM_WORLD, values.device_data(), 1, mpi::Reduce::Sum,
                                            {.transport = transport}));
      };
      for (int again = 0; again < 2; ++again) {
        EXPECT_LE(count_collectives(bind_sum), 5);
        EXPECT_LE(count_collectives([&] { bound.push_back(relay.bind()); }), 5);
      }
    }
  }
}

TEST(Collectives, ASteadyMigrationStepTakesAtMostThree) {
  const double ranks = world_size();
  for (const bool with_timeout : {false, true}) {
    mpi::PlanOptions options;
    if (with_timeout) options.timeout = std::chrono::seconds(100);
    mpi::Migration migration(MPI_COMM_WORLD, options);
    migration.set_boxes({1, {{0}, {ranks}}, {true}},
                        std::vector<mpi::Bounds>{{{world_rank() + 0.0}, {world_rank() + 1.0}}});
    for (int step = 0; step < 25; ++step) {
      Array<double> x = on_the_device(std::vector{world_rank() + 1.5, world_rank() + 0.25});
      const std::array fields = {mpi::field(x.data())};
      const int collectives = count_collectives([&] {
        EXPECT_EQ(migration.prepare(fields, 2), 2U);
        migration.move(fields);
      });
      EXPECT_TRUE(step == 0 || collectives <= 3) << collectives << " in step " << step;
      EXPECT_EQ(values_of(x), (std::vector{world_rank() + 0.5, world_rank() + 0.25}));
    }
  }
}

TEST(Collectives, ASteadyExchangeTakesNone) {
  on_each_transport([](Transport transport) {
    Relay relay({.transport = transport});
    mpi::BoundExchange halo = relay.bind();
    EXPECT_EQ(count_collectives([&] { relay.plan.exchange({relay.field()}), halo.enqueue({}), halo = {}; }),
              0);
  });
}

TEST(Collectives, AFaultAfterTheLastAgreementOfASteadyPrepareReachesAllRanksInTheNextCall) {
  if (!on_backend("sim") || world_size() == 1) GTEST_SKIP();
  mpi::Migration migration(MPI_COMM_WORLD);
  const int next = rank_after(1);
  Array<int> ranks = on_the_device(std::vector{next});
  Array<int> value = on_the_device(std::vector{world_rank()});
  const std::size_t before = sim::calls(sim::Call::Launch);
  migration.prepare(ranks.data(), 1);
  // The last launch of `prepare` finds the places of the arrivals.
  if (odd_one_out()) sim::inject({sim::Call::Launch, sim::calls(sim::Call::Launch) - before - 1, 1});
  EXPECT_EQ(migration.prepare(ranks.data(), 1), 1U);
  EXPECT_TRUE(throws<Error>([&] { migration.move({mpi::field(value.data())}); }, {"injected"}));
  EXPECT_EQ(values_of(value), std::vector{world_rank()});
  migration.prepare(ranks.data(), 1);
  migration.move({mpi::field(value.data())});
  EXPECT_EQ(values_of(value), std::vector{rank_after(-1)});
}

}  // namespace
}  // namespace twinmem::test
