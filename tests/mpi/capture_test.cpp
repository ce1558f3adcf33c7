// Bound exchanges in a capture that the program begins and ends with CUDA's own calls.
#include <cuda_runtime_api.h>

#include "mpi/relay.hpp"

namespace twinmem::test {
namespace {

TEST(UsersCapture, ReplaysABoundExchange) {
  if (!on_backend("cuda")) GTEST_SKIP();
  on_each_transport([](Transport transport) {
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
    EXPECT_EQ(cudaGraphExecDestroy(step), cudaSuccess);
    EXPECT_EQ(cudaGraphDestroy(captured), cudaSuccess);
  });
}

}  // namespace
}  // namespace twinmem::test
