// Tests exchanges with the captures and the pinned memory that a program makes with CUDA's own calls.
#include <cuda_runtime_api.h>

#include "mpi/message_costs.hpp"
#include "mpi/relay.hpp"

namespace twinmem::test {
namespace {

TEST(UsersCapture, ReplaysABoundExchange) {
  if (!on_backend("cuda")) GTEST_SKIP();
  start_report();
  on_each_transport([](Transport transport) {
    const std::size_t rounds_before = cost_of("HaloPlan::bind").calls;
    Relay relay({.transport = transport});
    mpi::BoundExchange halo = relay.bind();
    if (binding_blocks(relay.plan)) GTEST_SKIP() << "bound exchanges block here";
    const OwnedStream stream;
    cudaGraph_t captured = nullptr;
    cudaGraphExec_t step = nullptr;
    EXPECT_EQ(cudaStreamBeginCapture(stream.native(), cudaStreamCaptureModeGlobal), cudaSuccess);
    relay.compute(stream);
    halo.enqueue(stream);
    EXPECT_EQ(cudaStreamEndCapture(stream.native(), &captured), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&step, captured, 0), cudaSuccess);
    for (int i = 0; i < 7; ++i) EXPECT_EQ(cudaGraphLaunch(step, stream.native()), cudaSuccess);
    relay.compute(stream);
    halo.enqueue(stream);
    EXPECT_TRUE(relay.is_after(8));
    halo.check();
    if (world_size() > 1) {
      EXPECT_EQ(cost_of("HaloPlan::bind").calls - rounds_before, 8U);
    }
    EXPECT_EQ(cudaGraphExecDestroy(step), cudaSuccess);
    EXPECT_EQ(cudaGraphDestroy(captured), cudaSuccess);
  });
}

TEST(UsersPinnedMemory, TakesAGatherWithNoCopyThroughMpi) {
  if (!on_backend("cuda")) GTEST_SKIP();
  constexpr int cells = 100000;
  const mpi::Domain domain = {.axes = 1, .cells = {cells * world_size()}};
  mpi::Redistribution gather(MPI_COMM_WORLD, domain, {{mpi::decompose(MPI_COMM_WORLD, domain)}},
                             {{{{}, domain.cells}}});
  Array<std::uint8_t> part(cells, {.kind = AllocKind::Device});
  const auto bytes = static_cast<std::size_t>(domain.cells[0]);
  void* pinned = nullptr;
  ASSERT_EQ(cudaMallocHost(&pinned, bytes), cudaSuccess);
  const std::span whole(static_cast<std::uint8_t*>(pinned), bytes);
  const mpi::FieldCopy fields = {mpi::field(part.data()), mpi::field(whole.data())};
  const OwnedStream stream;
  device_set(part.data(), cells, 1, stream);
  const Wiretap wiretap;
  gather.copy({fields}, stream);
  stream.wait();
  EXPECT_EQ(std::ranges::count(whole, 1), domain.cells[0]);
  if (gather.routes().peers.back().plain.kind != mpi::Route::Kind::Staged &&
      gather.routes().peers.front().plain.kind != mpi::Route::Kind::Staged) {
    for (const Wiretap::Message& message : wiretap.messages()) EXPECT_LT(message.bytes, std::size_t{cells});
  }

  device_set(part.data(), cells, 2, stream);
  {
    mpi::BoundExchange download = gather.bind({fields});
    download.enqueue(stream);
    stream.wait();
  }
  EXPECT_EQ(std::ranges::count(whole, 2), domain.cells[0]);
  EXPECT_EQ(cudaFreeHost(pinned), cudaSuccess);
}

}  // namespace
}  // namespace twinmem::test
