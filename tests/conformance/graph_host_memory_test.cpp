// Host memory that a graph's work uses may be gone by the time that the graph is launched.
#include "support/support.hpp"

namespace twinmem::test {
namespace {

TEST(GraphsHostMemory, ThatIsNotABlockIsRefusedInAFillOrACopy) {
  if (!discrete()) GTEST_SKIP() << "each launch calls the function";
  const OwnedStream stream;
  Array<int> block(4);
  std::vector<int> local(4);
  const auto refuses = [&](const std::function<void()>& work) {
    return throws<Error>([&] { const Graph graph(stream, work); }, {"not twinmem's"});
  };
  EXPECT_TRUE(refuses([&] { copy(block.data(), local.data(), 4, stream); }));
  EXPECT_TRUE(refuses([&] { copy(local.data(), block.data(), 4, stream); }));
  EXPECT_TRUE(refuses([&] { fill(local.data(), 4, 1, stream); }));
}

}  // namespace
}  // namespace twinmem::test
