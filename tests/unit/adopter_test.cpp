#include <array>

#include "front/runtime.hpp"
#include "support/support.hpp"

namespace twinmem::detail {
namespace {

TEST(UncertainBytes, GiveWayToANeighbourButNotToARefusedOne) {
  std::array<char, 4096> memory = {};
  Adopter& adopter = runtime().adopter;
  const auto size_of_first = [&] { return test::manager().find(memory.data())->bytes; };
  adopter.adopt_from_other_allocator(memory.data(), 512, 128, AllocKind::HostAligned, "raw");
  const Adoption far(&memory[2048], 100);
  EXPECT_NO_THROW(fill(&memory[512], 1000, 'x'));
  EXPECT_THROW(fill(&memory[511], 1000, 'x'), InvalidPointer);
  EXPECT_THROW(test::manager().adopt(&memory[512], 2000), InvalidPointer);
  EXPECT_EQ(size_of_first(), 512U + 128U);
  const Adoption near(&memory[512], 1000);
  EXPECT_EQ(size_of_first(), 512U);
  EXPECT_TRUE(runtime().blocks.queries().is_consistent());
  adopter.release_from_other_allocator(memory.data());
}

}  // namespace
}  // namespace twinmem::detail
