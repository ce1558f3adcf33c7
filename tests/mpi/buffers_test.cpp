// The memory that plans take for their messages.
#include <numeric>

#include "mpi/relay.hpp"

namespace twinmem::test {
namespace {

TEST(Buffers, ThoseThatAHaloHasOutgrownGoBack) {
  constexpr std::size_t entries = 400000;
  constexpr std::size_t components = 8;
  std::vector<mpi::Index> all(entries);
  std::iota(all.begin(), all.end(), 0);
  const OwnedStream stream;
  Array<double> values(2 * entries * components, {.kind = AllocKind::Device});
  for (const Transport transport : transports()) {
    if (world_size() > 3) break;
    mpi::IndexPlan plan(MPI_COMM_WORLD, mpi::SendsOnly{entries, {}}, {.transport = transport});
    manager().trim();
    const std::size_t before = manager().stats().reserved_bytes;
    int step = 1;
    for (std::size_t count = 20000; count < entries; count += count / 4, step = -step) {
      // With three ranks, the one that is sent to changes each time.
      plan.rebuild(mpi::SendsOnly{entries, {{rank_after(step), std::span(all).first(count)}}});
      for (int i = 0; i < 3; ++i)
        plan.exchange({mpi::field(values.data()).components(components, mpi::ComponentAxis::First)},
                      {.stream = stream});
    }
    // A trim waits only briefly for peers to close a buffer, so a second one follows those of all ranks.
    for (int i = 0; i < 2; ++i) {
      MPI_Barrier(MPI_COMM_WORLD);
      manager().trim();
    }
    // Three are in use, and one may be waiting for its peer to close it.
    EXPECT_LE(manager().stats().reserved_bytes, before + (5 * entries * components * sizeof(double)));
  }
}

/// It runs with a device budget of 8 MiB.
TEST(TightBudget, LeavesRoomForAPlansBuffers) {
  constexpr int ghost = 2 << 20;
  Array<std::uint8_t> row(3 * ghost, {.kind = AllocKind::Device});
  on_each_transport([&](Transport transport) {
    mpi::HaloPlan plan(ring(), {{ghost, 1, 1}, {ghost, 0, 0}}, {.transport = transport});
    fill(row.data(), row.size(), static_cast<std::uint8_t>(world_rank()));
    plan.exchange({mpi::field(row.data())});
    EXPECT_EQ(peek(row.data(), 1), Bytes{static_cast<std::uint8_t>(rank_after(-1))});
  });
}

/// It runs on a simulated device of 64 MiB.
TEST(FullDevice, APlanEvictsMirrorsForItsBuffers) {
  const Cartesian comm = ring();
  const OwnedStream stream;
  constexpr int ghost = 1 << 20;
  Array<std::uint8_t> row(3 * ghost, {.kind = AllocKind::Device});
  for (const Transport transport : {Transport::Ipc, Transport::Direct}) {
    std::vector<Array<char>> tiles;
    const auto fill_device = [&] {
      for (int i = 0; i < 70; ++i)
        static_cast<void>(on_device(tiles.emplace_back(mib, AllocOptions{.mirror = Mirror::Evictable}),
                                    Access::Read, stream));
    };
    fill_device();
    mpi::HaloPlan plan(comm, {{ghost, 1, 1}, {ghost, 0, 0}}, {.transport = transport});
    EXPECT_TRUE(uses(plan, transport == Transport::Ipc ? mpi::Route::Kind::Ipc : mpi::Route::Kind::Direct));
    fill_device();
    device_set(row.data(), row.size(), static_cast<std::uint8_t>(world_rank()), stream);
    plan.exchange({mpi::field(row.data())}, {.stream = stream});
    EXPECT_EQ(peek(row.data(), 1), Bytes{static_cast<std::uint8_t>(rank_after(-1))});
  }
}

}  // namespace
}  // namespace twinmem::test
