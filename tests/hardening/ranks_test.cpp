// Fails each backend call and each host allocation of a collective call in turn, on one rank of several.
#include <twinmem/twinmem_mpi.h>
#include <twinmem/sim.hpp>

#include "hardening/hardening.hpp"
#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

struct OneRankFault {
  std::function<void(std::size_t)> arm;
  std::function<bool()> disarm;  // says whether it struck
};

std::vector<OneRankFault> every_fault() {
  std::vector<OneRankFault> faults = {
      {[](std::size_t n) { allocations_until_failure() = static_cast<long>(n); },
       [] { return std::exchange(allocations_until_failure(), -1) < 0; }}};
  using enum sim::Call;
  for (const sim::Call call : {Allocate, Copy, Launch, Event, Wait, WaitForDevice, Share, Flag}) {
    const auto due = std::make_shared<std::size_t>();
    faults.push_back({[=](std::size_t n) {
                        *due = sim::calls(call) + n;
                        sim::inject({call, n, call == Allocate ? 1000U : 1U});
                      },
                      [=] {
                        sim::inject({call, 0, 0});
                        return sim::calls(call) > *due;
                      }});
  }
  return faults;
}

int ranks_where(bool holds) {
  int count = holds ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return count;
}

/// Runs a collective call with a fault armed, and says whether it threw.
using Attempt = std::function<bool(const std::function<void()>& call)>;

/// `scenario` makes one attempt. It is run with each fault in turn, on the first rank and on the last.
void sweep(const std::function<void(const Attempt&)>& scenario, void (*afterwards)() = [] {}) {
  const Warnings warnings;
  std::size_t failures = 0;
  free_unused_communicators();
  for (const int victim : {0, world_size() - 1}) {
    for (const OneRankFault& fault : every_fault()) {
      bool struck = true;
      for (std::size_t n = 0; struck && ranks_where(testing::Test::HasFailure()) == 0; ++n) {
        SCOPED_TRACE("failure " + std::to_string(n) + " on rank " + std::to_string(victim));
        const int before = live_communicators();
        manager().trim();  // so that there are driver calls to fail
        scenario([&](const std::function<void()>& call) {
          bool threw = false;
          if (world_rank() == victim) fault.arm(n);
          try {
            call();
          } catch (const std::exception&) {
            threw = true;
          }
          struck = ranks_where(world_rank() == victim && fault.disarm()) != 0;
          EXPECT_EQ(ranks_where(threw), threw ? world_size() : 0);
          EXPECT_TRUE(struck || !threw);
          failures += threw ? 1 : 0;
          return threw;
        });
        afterwards();
        free_unused_communicators();
        EXPECT_EQ(live_communicators(), before);
        EXPECT_EQ(manager().debug_count(), 0U);
      }
    }
  }
  EXPECT_GT(failures, 1U);
}

const mpi::Grid small_grid = {{3, 2, 1}, {1, 1, 0}};

TEST(OneRanksFault, InMakingAHaloPlanIsEveryRanks) {
  const Cartesian comm({world_size(), 1}, {1, 1});
  const std::vector<mpi::Neighbours> axes = {{rank_after(-1), rank_after(1)}};
  sweep([&](const Attempt& attempt) { attempt([&] { const mpi::HaloPlan plan(comm, small_grid); }); });
  sweep([&](const Attempt& attempt) { attempt([&] { const mpi::HaloPlan plan(comm, small_grid, axes); }); });
}

TEST(OneRanksFault, InMakingAPlanFromCIsEveryRanks) {
  const twinmem_grid grid = {{3, 1, 1}, {1, 0, 0}, 0};
  const std::array neighbours = {rank_after(-1), rank_after(1)};
  sweep([&](const Attempt& attempt) {
    twinmem_halo_plan plan = nullptr;
    attempt([&] {
      if (twinmem_halo_plan_create_with_neighbours(MPI_COMM_WORLD, &grid, neighbours.data(), 1, nullptr,
                                                   &plan) != TWINMEM_SUCCESS)
        throw std::bad_exception();
    });
    twinmem_halo_plan_destroy(&plan);
  });
}

TEST(OneRanksFault, InMakingAnIndexPlanIsEveryRanks) {
  const std::vector<mpi::GlobalId> ids = {world_rank(), rank_after(1)};
  sweep([&](const Attempt& attempt) {
    attempt([&] { const mpi::IndexPlan plan(MPI_COMM_WORLD, mpi::SharedIds{ids}); });
  });
  sweep([&](const Attempt& attempt) {
    const Array<mpi::GlobalId> there = on_the_device(ids);
    attempt([&] { const mpi::IndexPlan plan(MPI_COMM_WORLD, mpi::GhostIds{there, 1}); });
  });
}

TEST(OneRanksFault, InARebuildLeavesEveryRanksPlanAsItWas) {
  const std::vector<mpi::Index> first = {0};
  const mpi::SendsOnly to_itself = {1, {{world_rank(), first}}};
  const mpi::SendsOnly to_next = {1, {{rank_after(1), first}}};
  sweep([&](const Attempt& attempt) {
    mpi::IndexPlan plan(MPI_COMM_WORLD, to_itself);
    if (attempt([&] { plan.rebuild(to_next); })) {
      plan.self_test(std::vector<mpi::GlobalId>{world_rank(), world_rank()});
      plan.rebuild(to_next);
    }
    plan.self_test(std::vector<mpi::GlobalId>{world_rank(), rank_after(-1)});
  });
}

TEST(OneRanksFault, InMakingOrRebuildingAPatchPlanIsEveryRanks) {
  const mpi::Domain domain = {.axes = 1, .cells = {2 * world_size()}, .ghost = {1}};
  const std::vector<mpi::Patch> mine = {{{2 * world_rank()}, {2}}};
  sweep([&](const Attempt& attempt) {
    attempt([&] { const mpi::PatchPlan plan(MPI_COMM_WORLD, domain, mine); });
  });
  sweep([&](const Attempt& attempt) {
    mpi::PatchPlan plan(MPI_COMM_WORLD, domain, {});
    if (attempt([&] { plan.rebuild(mine); })) plan.rebuild(mine);
    plan.self_test();
  });
}

TEST(OneRanksFault, InPreparingAMigrationIsEveryRanksAndLetsItBeTriedAgain) {
  const double ranks = world_size();
  const mpi::ParticleSpace space = {1, {{0}, {ranks}}, {true}};
  const std::vector<mpi::Bounds> mine = {{{world_rank() + 0.0}, {world_rank() + 1.0}}};
  sweep([&](const Attempt& attempt) {
    attempt([&] { mpi::Migration(MPI_COMM_WORLD).set_boxes(space, mine); });
  });
  sweep([&](const Attempt& attempt) {
    mpi::Migration migration(MPI_COMM_WORLD);
    migration.set_boxes(space, mine);
    Array<double> x = on_the_device(std::vector{world_rank() + 1.5, world_rank() + 0.25});
    const std::array fields = {mpi::field(x.data())};
    if (attempt([&] { migration.prepare(fields, 2); })) migration.prepare(fields, 2);
    migration.move(fields);
    EXPECT_EQ(values_of(x), (std::vector{world_rank() + 0.5, world_rank() + 0.25}));
  });
}

TEST(OneRanksFault, InAMoveReachesRanksThatHaveNoPeer) {
  const int partner = world_rank() < 2 ? 1 - world_rank() : world_rank();
  sweep([&](const Attempt& attempt) {
    mpi::Migration migration(MPI_COMM_WORLD, {.transport = Transport::Staged});
    Array<int> value = on_the_device(std::vector{world_rank()});
    migration.prepare(&partner, 1);
    if (!attempt([&] { migration.move({mpi::field(value.data())}); })) {
      EXPECT_EQ(values_of(value).front(), partner);
    }
  });
}

TEST(OneRanksFault, InASelfTestIsEveryRanks) {
  const Cartesian comm({world_size(), 1}, {1, 1});
  const std::vector<mpi::GlobalId> ids = {world_rank(), rank_after(1)};
  const mpi::Grid long_messages = {{2, 3000, 1}, {1, 1, 0}};  // beyond what MPI sends unasked
  for (const Transport transport : {Transport::Auto, Transport::Staged, Transport::Direct}) {
    sweep([&](const Attempt& attempt) {
      mpi::HaloPlan plan(comm, long_messages, {.transport = transport});
      attempt([&] { plan.self_test(); });
    });
  }
  sweep([&](const Attempt& attempt) {
    mpi::IndexPlan plan(MPI_COMM_WORLD, mpi::GhostIds{ids, 1});
    attempt([&] { plan.self_test(ids); });
  });
}

/// A bound exchange's communicator and buffers wait for its peers to shut down, and a later bind frees them.
void free_ended_exchanges() {
  for (int round = 0; round < 3; ++round) {
    MPI_Barrier(MPI_COMM_WORLD);
    int value = 0;
    static_cast<void>(mpi::bind_allreduce(MPI_COMM_SELF, &value, 1, mpi::Reduce::Sum));
  }
}

TEST(OneRanksFault, InABindLeavesEveryRanksPlanAsItWas) {
  const std::vector<mpi::GlobalId> ids = {world_rank(), rank_after(1)};
  for (const Transport transport : {Transport::Auto, Transport::Staged}) {
    sweep(
        [&](const Attempt& attempt) {
          mpi::IndexPlan plan(MPI_COMM_WORLD, mpi::GhostIds{ids, 1}, {.transport = transport});
          Array<mpi::GlobalId> field = on_the_device(std::vector<mpi::GlobalId>{world_rank(), -1});
          const std::array fields = {mpi::field(field.data())};
          mpi::BoundExchange halo;
          if (attempt([&] { halo = plan.bind(fields); })) halo = plan.bind(fields);
          halo.enqueue({});
          std::vector<mpi::GlobalId> after(2);
          copy(after.data(), field.data(), 2);
          EXPECT_EQ(after, ids);
        },
        free_ended_exchanges);
  }
}

TEST(OneRanksFault, InBindingASumIsEveryRanks) {
  sweep(
      [&](const Attempt& attempt) {
        Array<int> count = on_the_device(std::vector{1});
        mpi::BoundExchange sum;
        if (attempt([&] { sum = mpi::bind_allreduce(MPI_COMM_WORLD, count.data(), 1, mpi::Reduce::Sum); }))
          return;
        sum.enqueue({});
        int ranks = 0;
        copy(&ranks, count.data(), 1);
        EXPECT_EQ(ranks, world_size());
      },
      free_ended_exchanges);
}

TEST(OneRanksFault, InAReductionIsEveryRanks) {
  const Cartesian comm = ring();
  for (const bool bound : {false, true}) {
    sweep(
        [&](const Attempt& attempt) {
          mpi::HaloPlan plan(comm, {}, {.transport = Transport::Staged});
          const Array<int> one = on_the_device(std::vector{1});
          const std::array sum = {mpi::Reduction::sum(mpi::field(one.data()))};
          std::vector<double> ranks(1);
          mpi::BoundExchange exchange;
          if (attempt([&] {
                bound ? void(exchange = plan.bind_reduce(sum, ranks.data())) : void(ranks = plan.reduce(sum));
              }))
            return;
          if (bound) exchange.enqueue({});
          EXPECT_EQ(ranks.front(), world_size());
        },
        free_ended_exchanges);
  }
}

TEST(OneRanksFault, InMakingOrRunningARedistributionIsEveryRanks) {
  const mpi::Domain domain = {.axes = 1, .cells = {world_size()}};
  const mpi::Layout from = {{{{world_rank()}}}};
  const mpi::Layout to = {{{{rank_after(1)}}}};
  for (const bool bound : {false, true}) {
    sweep(
        [&](const Attempt& attempt) {
          const Array<int> source = on_the_device(std::vector{world_rank()});
          int target = -1;
          const std::array copies = {mpi::FieldCopy{mpi::field(source.data()), mpi::field(&target)}};
          std::optional<mpi::Redistribution> shift;
          mpi::BoundExchange exchange;
          if (attempt([&] {
                shift.emplace(MPI_COMM_WORLD, domain, from, to,
                              mpi::PlanOptions{.transport = bound ? Transport::Staged : Transport::Auto});
                bound ? void(exchange = shift->bind(copies)) : shift->copy(copies);
              }))
            return;
          if (bound) exchange.enqueue({});
          EXPECT_EQ(target, rank_after(1));
        },
        free_ended_exchanges);
  }
}

TEST(OneRanksFault, InAReportIsEveryRanks) {
  sweep([&](const Attempt& attempt) {
    const Array<int> array(1, {.label = "a label of rank " + std::to_string(world_rank())});
    attempt([&] { mpi::report(MPI_COMM_WORLD); });
  });
}

}  // namespace
}  // namespace twinmem::test
