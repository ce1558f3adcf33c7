#include <fstream>
#include <iterator>

#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

TEST(RanksReport, GivesTheLeastTheMeanAndTheMost) {
  start_report();
  const auto ranks = static_cast<std::size_t>(world_size());
  const std::string odd_label("last\n\0 rank", 11);
  const Array<char> everywhere(1000 * static_cast<std::size_t>(world_rank() + 1),
                               {.kind = AllocKind::Device, .label = "everywhere"});
  const Array<char> last(rank_after(1) == 0 ? 64 : 0, {.kind = AllocKind::Device, .label = odd_label});
  const RanksReport all = mpi::report(MPI_COMM_WORLD);
  const auto live = [&](std::string_view label) {
    const auto row = std::ranges::find(all.blocks, label, &BlockSpread::label);
    return row == all.blocks.end()
               ? std::tuple<std::size_t, double, std::size_t>()
               : std::tuple(row->live_bytes.min, row->live_bytes.mean, row->live_bytes.max);
  };
  EXPECT_EQ(live("everywhere"), std::tuple(1000U, 500.0 * (world_size() + 1), 1000 * ranks));
  EXPECT_EQ(live(odd_label), std::tuple(ranks == 1 ? 64U : 0U, 64.0 / world_size(), 64U));
  EXPECT_TRUE(
      mentions(to_table(all), {"over " + std::to_string(ranks) + " rank", "report_test.cpp", "1000 B / "}));
  EXPECT_TRUE(mentions(to_json(all), {R"("label": "last\n\u0000 rank")"}));
}

TEST(Traced, EachRanksFileHasItsHaloPhases) {
  mpi::HaloPlan plan(ring(), {.cells = {4, 1, 1}, .ghost = {1, 0, 0}});
  Array<int> u(6);
  const OwnedStream stream;
  plan.exchange({mpi::field(u.device_data())}, {.stream = stream});
  {
    mpi::BoundExchange halo = plan.bind({mpi::field(u.device_data())});
    halo.enqueue(stream);
    Graph(stream, [&] { halo.enqueue(stream); }).launch(stream);
    stream.wait();
  }
  u.reset();
  finalize();
  std::string path = config().trace;
  std::ifstream file(path.insert(path.size() - 4, std::to_string(world_rank()) + '.'));
  EXPECT_TRUE(mentions(
      std::string(std::istreambuf_iterator(file), {}),
      {"halo begin", "halo pack", "halo wait", "halo unpack", "BoundExchange::enqueue", "\"graph\""}));
}

TEST(Staged, ALargeMessageIsCutIntoChunks) {
  mpi::HaloPlan plan(ring(), {.cells = {1, 1, 1}, .ghost = {1, 0, 0}}, {.transport = Transport::Staged});
  Array<char> u(12 * mib, {.kind = AllocKind::Device});
  const mpi::Field field = mpi::field(u.data()).components(4 * mib, mpi::ComponentAxis::First);
  plan.exchange({field});
  const Wiretap tap;
  plan.exchange({field});
  EXPECT_GT(tap.sends(), 2U);
  for (const Wiretap::Message& message : tap.messages()) {
    EXPECT_LT(message.bytes, 4 * mib);
    EXPECT_NE(message.memory, MemoryType::Unified);
    EXPECT_TRUE(message.tag < 32768 && message.comm != MPI_COMM_WORLD);
  }
}

}  // namespace
}  // namespace twinmem::test
