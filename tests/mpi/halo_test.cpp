#include <algorithm>
#include <set>

#include <twinmem/sim.hpp>

#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

std::uint8_t mark(int rank, int round) { return static_cast<std::uint8_t>((rank * 5) + round + 1); }

/// A row of cells around a ring, with `ghost` at each end.
Bytes expected_row(std::size_t ghost, std::size_t cells, int round) {
  Bytes row(cells + (2 * ghost), mark(world_rank(), round));
  std::fill_n(row.begin(), ghost, mark(rank_after(-1), round));
  std::fill_n(row.rbegin(), ghost, mark(rank_after(1), round));
  return row;
}

TEST(Halo, StalledStreamsNeverLetABufferBeReadEarlyOrReusedEarly) {
  const Cartesian comm = ring();
  // The larger is cut into chunks.
  for (const int ghost : {16, (3 << 19) + 5}) {
    for (const Transport transport : transports()) {
      const auto width = static_cast<std::size_t>(ghost);
      mpi::HaloPlan plan(comm, {{ghost, 1, 1}, {ghost, 0, 0}}, {.transport = transport});
      const std::array<OwnedStream, 2> streams;
      std::vector<Array<std::uint8_t>> rows;
      while (rows.size() < 5) rows.emplace_back(3 * width, AllocOptions{.kind = AllocKind::Device});
      for (int round = 0; round < 5; ++round) {
        const OwnedStream& stream = streams.at(static_cast<std::size_t>(round % 2));
        std::uint8_t* const row = rows[static_cast<std::size_t>(round)].data();
        stall(stream, 1000);
        fill(row, 3 * width, mark(world_rank(), round), stream);
        if (round == 4) {
          plan.exchange({mpi::field(row)}, {.stream = stream});
          continue;
        }
        mpi::Exchange exchange = plan.begin({mpi::field(row)}, {.stream = stream});
        stall(stream, 3000);
        exchange.end();
      }
      for (int round = 0; round < 5; ++round) {
        EXPECT_TRUE(values_of(rows[static_cast<std::size_t>(round)]) == expected_row(width, width, round))
            << "round " << round << ": " << plan.explain();
      }
    }
  }
}

TEST(Halo, WithNoStreamFollowsAllWorkAndIsCompleteOnReturn) {
  const Cartesian comm = ring();
  for (const Transport transport : transports()) {
    mpi::HaloPlan plan(comm, {{4, 1, 1}, {2, 0, 0}}, {.transport = transport});
    Array<std::uint8_t> row(8, {.kind = AllocKind::Mapped});
    const OwnedStream stream;
    for (int round = 0; round < 2; ++round) {
      stall(stream, 2000);
      device_set(row.data(), 8, mark(world_rank(), round), stream);
      plan.exchange({mpi::field(row.data())});
      EXPECT_EQ(host_bytes(row.data(), 8), expected_row(2, 4, round));
    }
  }
}

TEST(Halo, ASteadyExchangeIsTwoLaunchesAndOneMessageAPeerAndAllocatesNothing) {
  std::vector<int> sizes(3);
  MPI_Dims_create(world_size(), 3, sizes.data());
  const Cartesian comm(sizes, {1, 1, 1});
  struct Odd {
    std::array<char, 3> bytes;
  };
  Array<double> first(512, {.kind = AllocKind::Device});
  Array<double> second(512, {.kind = AllocKind::Device});
  Array<Odd> odd(512, {.kind = AllocKind::Device});
  const OwnedStream stream;
  for (const Transport transport : transports()) {
    mpi::HaloPlan plan(comm, {{4, 4, 4}, {2, 2, 2}}, {.transport = transport});
    const auto exchange = [&] {
      first.swap(second);
      plan.exchange({mpi::field(first.data()), mpi::field(odd.data()), mpi::field(second.data())},
                    {.stream = stream});
    };
    for (int i = 0; i < 3; ++i) exchange();
    const auto calls = [](sim::Call call) { return on_backend("sim") ? sim::calls(call) : 0; };
    const std::size_t launches = calls(sim::Call::Launch);
    const std::size_t device_waits = calls(sim::Call::WaitForDevice);
    const std::size_t allocations = manager().stats().upstream_allocations;
    const Wiretap tap;
    exchange();
    std::set<int> peers;
    for (const Wiretap::Message& message : tap.messages()) {
      peers.insert(message.peer);
      EXPECT_LT(message.tag, 32768);
      EXPECT_NE(message.comm, MPI_Comm(comm));
    }
    const bool through_mpi =
        transport == Transport::Staged || transport == Transport::Direct || world_size() > 1;
    EXPECT_EQ(tap.sends(), peers.size());
    EXPECT_EQ(!peers.empty(), through_mpi);
    EXPECT_EQ(tap.saw_device_memory(), transport == Transport::Direct);
    EXPECT_EQ(calls(sim::Call::Launch) - launches, on_backend("sim") ? 1U + (through_mpi ? 1 : 0) : 0);
    for (int i = 0; i < 10; ++i) exchange();
    EXPECT_EQ(calls(sim::Call::WaitForDevice), device_waits);
    EXPECT_EQ(manager().stats().upstream_allocations, allocations);
  }
}

TEST(Halo, ExplainsEachPeersTransportAndFallsBack) {
  const Cartesian comm = ring();
  const auto explained = [&](Transport transport) {
    mpi::HaloPlan plan(comm, {{4, 1, 1}, {1, 0, 0}}, {.transport = transport});
    plan.self_test();
    return plan.explain();
  };
  const std::string next = "rank " + std::to_string(rank_after(1)) + ": ";
  EXPECT_TRUE(mentions(explained(Transport::Staged), {next + "staged (asked for)"}));
  if (world_size() == 1) {
    EXPECT_TRUE(mentions(explained(Transport::Auto), {"local copy"}));
    return;
  }
  EXPECT_TRUE(
      mentions(explained(Transport::Auto), {next + (discrete() ? "ipc" : "staged (a rank has no device)")}));
  const std::string mixed = explained(world_rank() == 0 ? Transport::Staged : Transport::Auto);
  if (world_rank() == 1) {
    EXPECT_TRUE(mentions(mixed, {"rank 0: staged (the peer asked for it)"}));
  }
  if (!on_backend("sim")) return;
  if (world_rank() == 0) sim::inject({.call = sim::Call::Share, .times = 1000});
  const std::string fallen = explained(Transport::Ipc);
  sim::inject({.call = sim::Call::Share, .times = 0});
  if (world_rank() == 1) {
    EXPECT_TRUE(mentions(fallen, {"IPC could not be set up"}));
  }
}

TEST(Halo, GivesItsRoutesAsData) {
  mpi::HaloPlan plan(ring(), {{4, 1, 1}, {1, 0, 0}}, {.transport = Transport::Staged});
  Array<int> row(6, {.kind = AllocKind::Device});
  for (const bool after_bind : {false, true}) {
    std::set<int> ranks;
    for (const mpi::PeerRoutes& peer : plan.routes().peers) {
      ranks.insert(peer.rank);
      EXPECT_EQ(mpi::name_of(peer.plain.kind), "staged");
      EXPECT_EQ(peer.plain.reason, "asked for");
      EXPECT_EQ(peer.bound && peer.bound->kind == mpi::Route::Kind::Staged, after_bind);
    }
    EXPECT_EQ(ranks, (std::set{rank_after(-1), rank_after(1)}));
    static_cast<void>(plan.bind({mpi::field(row.data())}));
  }
}

TEST(Halo, DestroyedPlansGiveTheirBuffersBack) {
  const Cartesian comm = ring();
  const auto reserved_after_a_plan = [&] {
    mpi::HaloPlan(comm, {{4, 1, 1}, {1, 0, 0}}).self_test();
    MPI_Barrier(comm);
    manager().trim();
    return manager().stats().reserved_bytes;
  };
  const std::size_t first = reserved_after_a_plan();
  for (int i = 0; i < 6; ++i) EXPECT_LE(reserved_after_a_plan(), first + (4 * mib));
}

TEST(Halo, CountsAsATrackedAccessOnTheSideAddressed) {
  const Cartesian comm = ring();
  mpi::HaloPlan plan(comm, {{4, 1, 1}, {2, 0, 0}});
  Array<std::uint8_t> row(8);
  const OwnedStream stream;
  std::ranges::fill(on_host(row, Access::Write), mark(world_rank(), 0));
  plan.begin({mpi::field(row.device_data())}, {.stream = stream}).end();
  EXPECT_EQ(host_bytes(on_host(row, Access::Read).data(), 8), expected_row(2, 4, 0));
  device_set(on_device(row, Access::Write, stream).data(), 8, mark(world_rank(), 1), stream);
  plan.exchange({mpi::field(row.data())});
  EXPECT_EQ(peek(on_device(row, Access::Read).data(), 8), expected_row(2, 4, 1));
}

TEST(Halo, RanksMayKeepTheirFieldsOnDifferentSides) {
  const Cartesian comm = ring();
  mpi::HaloPlan plan(comm, {{4, 1, 1}, {2, 0, 0}});
  Array<std::uint8_t> row(8, {.kind = world_rank() % 2 == 0 ? AllocKind::HostOnly : AllocKind::Device});
  for (int round = 0; round < 2; ++round) {
    fill(row.data(), 8, mark(world_rank(), round));
    plan.exchange({mpi::field(row.data())});
    EXPECT_EQ(values_of(row), expected_row(2, 4, round));
  }
}

TEST(Halo, PlansInFlightTogetherProgressAndEndInAnyOrderOrInTheirDestructors) {
  const Cartesian comm = ring();
  std::vector<Array<std::uint8_t>> rows;
  {
    std::vector<mpi::Exchange> exchanges;
    for (int round = 0; round < 3; ++round) {
      Array<std::uint8_t>& row = rows.emplace_back(on_the_device(Bytes(300000, mark(world_rank(), round))));
      mpi::HaloPlan short_lived(comm, {{100000, 1, 1}, {100000, 0, 0}}, {.transport = Transport::Staged});
      exchanges.push_back(short_lived.begin({mpi::field(row.data())}));
    }
    mpi::Exchange& first = exchanges[static_cast<std::size_t>(world_rank() % 3)];
    while (!first.progress()) {
    }
    first.end();
  }
  for (int round = 0; round < 3; ++round) {
    EXPECT_TRUE(values_of(rows[static_cast<std::size_t>(round)]) == expected_row(100000, 100000, round));
  }
}

TEST(Halo, InteriorAndShellTileTheOwnedCells) {
  const Cartesian comm({world_size(), 1, 1}, {1, 0, 1});
  const mpi::HaloPlan plan(comm, {{6, 5, 3}, {2, 2, 2}});
  EXPECT_EQ(plan.interior(1).first, (std::array<std::size_t, 3>{3, 2, 3}));
  EXPECT_EQ(plan.interior(1).count, (std::array<std::size_t, 3>{4, 5, 1}));
  for (const int depth : {0, 1, 2}) {
    std::vector<Box> boxes = plan.shell(depth);
    boxes.push_back(plan.interior(depth));
    for (std::size_t i = 0; i < std::size_t{10} * 9 * 7; ++i) {
      const std::array<std::size_t, 3> cell = {i % 10, i / 10 % 9, i / 90};
      const auto holds = [&](const Box& box) {
        return std::ranges::all_of(std::array{0U, 1U, 2U},
                                   [&](unsigned a) { return cell[a] - box.first[a] < box.count[a]; });
      };
      EXPECT_EQ(std::ranges::count_if(boxes, holds), holds({{}, {2, 2, 2}, {6, 5, 3}}) ? 1 : 0);
    }
  }
}

TEST(Halo, EmptyRanksAndRanksOutsideTheGridAreNormal) {
  const Cartesian comm({1, std::max(1, world_size() - 1)}, {0, 1});
  mpi::HaloPlan plan(comm, {{0, 3, 1}, {0, 1, 0}});
  EXPECT_NO_THROW(plan.exchange({mpi::field(static_cast<double*>(nullptr))}));
  EXPECT_NO_THROW(plan.exchange({}));
  EXPECT_NO_THROW(plan.self_test());
}

TEST(Halo, KeepsWorkingThroughMoreKindsOfExchangeThanItHasNumbersFor) {
  const Cartesian comm = ring();
  mpi::HaloPlan plan(comm, {{1, 1, 1}, {1, 0, 0}});
  for (std::size_t i = 0; i < 1100 && world_size() <= 3; ++i) {
    const std::size_t components = i % 2 == 0 ? 1 : 1 + (i / 2);
    Bytes row(3 * components, mark(world_rank(), 0));
    plan.exchange({mpi::field(row.data()).components(components, mpi::ComponentAxis::First)});
    EXPECT_EQ(row, expected_row(components, components, 0));
  }
}

TEST(Huge, AHaloOverTwoGibibytesArrivesWhole) {
  const Cartesian comm = ring();
  constexpr int cells = (1 << 27) + 3;
  constexpr std::size_t count = cells;
  Array<std::uint64_t> row(3 * count, {.kind = AllocKind::Device});
  fill(row.data(), row.size(), 1);
  fill(row.data() + count, count - 1, 2);
  fill(row.data() + (2 * count) - 1, 1, 3);
  manager().trim();
  mpi::HaloPlan plan(comm, {{cells, 1, 1}, {cells, 0, 0}}, {.transport = Transport::Staged});
  plan.exchange({mpi::field(row.data())});
  for (const std::size_t at :
       {std::size_t{0}, count / 2, count - 2, count - 1, 2 * count, (3 * count) - 2, (3 * count) - 1}) {
    std::uint64_t value = 0;
    copy(&value, row.data() + at, 1);
    EXPECT_EQ(value, at % count == count - 1 ? 3U : 2U) << at;
  }
}

TEST(Halo, FieldsMayMoveBetweenHostAndDeviceWhileSomeRanksAreEmpty) {
  mpi::HaloPlan plan(ring(), {{4, 1, 1}, {2, 0, 0}});
  const std::vector<mpi::GlobalId> ids(world_rank() == 0 ? 0 : 1, 5);
  mpi::IndexPlan shared(MPI_COMM_WORLD, mpi::SharedIds{ids});
  for (const AllocKind kind : {AllocKind::HostOnly, AllocKind::Device, AllocKind::HostOnly}) {
    Array<std::uint8_t> row(8, {.kind = kind});
    fill(row.data(), 8, mark(world_rank(), 0));
    plan.exchange({mpi::field(row.data())});
    EXPECT_EQ(values_of(row), expected_row(2, 4, 0));
    Array<int> ones(ids.size(), {.kind = kind});
    fill(ones.data(), ones.size(), 1);
    shared.exchange({mpi::field(ones.data())}, {.operation = mpi::Operation::SharedSum});
    EXPECT_EQ(values_of(ones), std::vector(ids.size(), world_size() - 1));
  }
}

TEST(Halo, AnEndWithNoStreamLetsWorkSinceBeginFinishReadingTheGhosts) {
  mpi::HaloPlan plan(ring(), {{4, 1, 1}, {2, 0, 0}}, {.transport = Transport::Staged});
  Array<std::uint8_t> row = on_the_device(Bytes{0, 0, 1, 1, 1, 1, 0, 0});
  Array<std::uint8_t> seen(8, {.kind = AllocKind::Device});
  const OwnedStream stream;
  mpi::Exchange exchange = plan.begin({mpi::field(row.data())});
  stall(stream, 2000);
  launch({seen.data(), row.data(), 8, 1, 0}, stream);
  exchange.end();
  EXPECT_EQ(values_of(seen), (Bytes{0, 0, 1, 1, 1, 1, 0, 0}));
  EXPECT_EQ(values_of(row), Bytes(8, 1));
}

}  // namespace
}  // namespace twinmem::test
