// An exception from work that was given to `enqueue` reaches the program at its next wait.
#include <array>
#include <cstdlib>
#include <stdexcept>
#include <vector>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

void bad_physics() { throw std::runtime_error("bad physics"); }

TEST(HostWorkThatThrows, FailsTheNextWaitForItsStreamOnce) {
  const Warnings warnings;
  const OwnedStream stream;
  const OwnedStream other;
  stream.enqueue(bad_physics);
  stream.enqueue(bad_physics);
  other.wait();
  EXPECT_TRUE(throws<Error>([&] { stream.wait(); }, {"enqueue", "bad physics"}));
  stream.wait();
  EXPECT_EQ(warnings.lines().size(), 2U);
}

TEST(HostWorkThatThrows, FailsAnEventAndABlockingSync) {
  const Warnings warnings;
  const OwnedStream stream;
  Array<int> values(4);
  Event passed;
  stream.enqueue(bad_physics);
  passed.record(stream);
  EXPECT_TRUE(throws<Error>([&] { passed.wait(); }, {"bad physics"}));
  stream.enqueue(bad_physics);
  EXPECT_TRUE(throws<Error>([&] { values.to_host(); }, {"bad physics"}));
}

TEST(HostWorkThatThrows, FailsASyncOfAnAdoptedArrayThatBlocksWithAStream) {
  if (!discrete()) GTEST_SKIP();
  const Warnings warnings;
  const OwnedStream stream;
  MemoryManager& memory = MemoryManager::instance();
  std::vector<int> values(4);
  std::vector<int> others(4);
  const std::size_t bytes = values.size() * sizeof(int);
  memory.adopt(values.data(), bytes, {.kind = AllocKind::HostAligned});
  memory.adopt(others.data(), bytes, {.kind = AllocKind::HostAligned});
  const std::array<Region, 2> both = {{{values.data(), bytes}, {others.data(), bytes}}};
  memory.to_device(both);
  stream.enqueue(bad_physics);
  EXPECT_TRUE(throws<Error>([&] { memory.to_host(values.data(), bytes, stream); }, {"bad physics"}));
  stream.enqueue(bad_physics);
  EXPECT_TRUE(throws<Error>([&] { memory.to_host(both, stream); }, {"bad physics"}));
  memory.release(values.data());
  memory.release(others.data());
}

TEST(HostWorkThatThrows, FailsTheWaitAfterEachLaunchOfAGraph) {
  const Warnings warnings;
  const OwnedStream stream;
  Graph graph(stream, [&] { stream.enqueue(bad_physics); });
  for (int launch = 0; launch < 2; ++launch) {
    graph.launch(stream);
    EXPECT_TRUE(throws<Error>([&] { stream.wait(); }, {"bad physics"}));
  }
}

TEST(HostWorkThatThrows, FailsAProcessThatNeverWaits) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto never_wait = [] {
    OwnedStream().enqueue(bad_physics);
    std::exit(0);
  };
  EXPECT_EXIT(never_wait(), testing::ExitedWithCode(EXIT_FAILURE), "no call has thrown.*bad physics");
}

}  // namespace
}  // namespace twinmem::test
