#include <array>

#include "front/runtime.hpp"
#include "support/support.hpp"

namespace twinmem::detail {
namespace {

TEST(LooseTail, GivesWayToANeighbourButNotToARefusedOne) {
  std::array<char, 4096> memory = {};
  Blocks& blocks = runtime().blocks;
  const auto size_of_first = [&] { return test::manager().find(memory.data())->bytes; };
  blocks.notice(memory.data(), 512, AllocKind::HostAligned, "raw");
  const Adoption far(&memory[2048], 100);
  EXPECT_NO_THROW(fill(&memory[512], 1000, 'x'));
  EXPECT_THROW(fill(&memory[511], 1000, 'x'), InvalidPointer);
  EXPECT_THROW(test::manager().adopt(&memory[512], 2000), InvalidPointer);
  EXPECT_EQ(size_of_first(), 512 + loose_tail_bytes);
  const Adoption near(&memory[512], 1000);
  EXPECT_EQ(size_of_first(), 512U);
  EXPECT_TRUE(blocks.valid());
  blocks.forget(memory.data());
}

}  // namespace
}  // namespace twinmem::detail
