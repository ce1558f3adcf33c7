// Graphs whose work forks streams with CUDA's own events, which twinmem does not see. These run on a GPU and
// on the double alike.
#include <cuda_runtime_api.h>

#include <set>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

class ForkedGraph : public testing::Test {
 protected:
  static constexpr std::size_t bytes = 16 * mib;

  void SetUp() override {
    ASSERT_EQ(cudaStreamCreateWithFlags(&side_, cudaStreamNonBlocking), cudaSuccess);
    ASSERT_EQ(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), cudaSuccess);
  }
  void TearDown() override {
    EXPECT_EQ(cudaEventDestroy(event_), cudaSuccess);
    EXPECT_EQ(cudaStreamDestroy(side_), cudaSuccess);
  }

  cudaStream_t side() const { return side_; }
  void order(cudaStream_t earlier, cudaStream_t later) const {
    EXPECT_EQ(cudaEventRecord(event_, earlier), cudaSuccess);
    EXPECT_EQ(cudaStreamWaitEvent(later, event_, 0), cudaSuccess);
  }

 private:
  cudaStream_t side_ = nullptr;
  cudaEvent_t event_ = nullptr;
};

// Each step copies the result of the step before it through a block that is released with no stream, so the
// value reaches the last result only if the steps run in order.
TEST_F(ForkedGraph, OrdersEveryStreamBeforeItReusesABlockThatHasNoStream) {
  constexpr std::size_t steps = 6;
  const OwnedStream stream;
  Array<std::uint8_t> results((steps + 1) * bytes, {.kind = AllocKind::Device});
  const auto result = [&](std::size_t step) { return results.data() + (step * bytes); };
  std::set<const void*> addresses;
  Graph graph(stream, [&] {
    order(stream.native(), side());
    for (std::size_t step = 0; step < steps; ++step) {
      cudaStream_t on = step % 2 == 0 ? side() : stream.native();
      Array<std::uint8_t> block(bytes, {.kind = AllocKind::Device});
      addresses.insert(block.data());
      EXPECT_EQ(cudaMemcpyAsync(block.data(), result(step), bytes, cudaMemcpyDefault, on), cudaSuccess);
      EXPECT_EQ(cudaMemcpyAsync(result(step + 1), block.data(), bytes, cudaMemcpyDefault, on), cudaSuccess);
    }
    order(side(), stream.native());
  });
  EXPECT_EQ(addresses.size(), 1U);
  for (std::uint8_t value = 1; value <= 3; ++value) {
    device_set(result(0), bytes, value, stream);
    graph.launch(stream);
    EXPECT_TRUE(peek(result(steps), bytes) == Bytes(bytes, value));
  }
}

TEST_F(ForkedGraph, OrdersAStreamThatJoinsThroughAnEarlierEvent) {
  const OwnedStream stream;
  Array<std::uint8_t> seen(2, {.kind = AllocKind::Device});
  Graph graph(stream, [&] {
    order(stream.native(), side());
    const void* first = nullptr;
    {
      Array<std::uint8_t> block(bytes, {.kind = AllocKind::Device});
      first = block.data();
      device_set(block.data(), bytes, 1, stream);
      stall(stream);
      launch({seen.data(), block.data(), 1, 1, 0}, stream);
    }
    // No work lies between these blocks' barriers.
    for (int i = 0; i < 3; ++i) Array<std::uint8_t>(bytes, {.kind = AllocKind::Device}).reset();
    Array<std::uint8_t> block(bytes, {.kind = AllocKind::Device});
    EXPECT_EQ(block.data(), first);
    device_set(block.data(), bytes, 2, side());
    launch({seen.data() + 1, seen.data(), 1, 1, 0}, side());
    order(side(), stream.native());
  });
  device_set(seen.data(), 2, 0, stream);
  graph.launch(stream);
  EXPECT_EQ(peek(seen.data(), 2), Bytes(2, 1));
}

TEST_F(ForkedGraph, TellsApartStreamsThatHaveHadOneHandle) {
  const OwnedStream stream;
  Array<std::uint8_t> tracked(1);
  on_host(tracked, Access::Write);
  std::set<const void*> addresses;
  Graph graph(stream, [&] {
    order(stream.native(), side());
    for (std::uint8_t value = 1; value <= 2; ++value) {
      cudaStream_t branch = nullptr;
      ASSERT_EQ(cudaStreamCreateWithFlags(&branch, cudaStreamNonBlocking), cudaSuccess);
      order(side(), branch);
      addresses.insert(Temporary<char>(100, branch).data());
      if (value == 1) stall(branch);
      fill(tracked.device_data(), 1, value, branch);
      order(branch, stream.native());
      ASSERT_EQ(cudaStreamDestroy(branch), cudaSuccess);
    }
    copy(tracked.data(), tracked.device_data(), 1, stream);
  });
  EXPECT_EQ(addresses.size(), 2U);
  graph.launch(stream);
  stream.wait();
  EXPECT_EQ(tracked[0], 2);
}

}  // namespace
}  // namespace twinmem::test
