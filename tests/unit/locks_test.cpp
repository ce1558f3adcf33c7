#include "base/locks.hpp"

#include "base/warnings.hpp"
#include "support/support.hpp"

namespace twinmem::detail {
namespace {

TEST(Locks, HoldWarningsBackUntilTheLastIsLetGo) {
  const test::Warnings warnings;
  Mutex<LockRank::Owner> outer;
  Mutex<LockRank::Checker> inner;
  outer.lock();
  inner.lock();
  warn("first");
  inner.unlock();
  warn("second");
  EXPECT_TRUE(warnings.lines().empty());
  outer.unlock();
  EXPECT_EQ(warnings.lines(), (std::vector<std::string>{"twinmem: first", "twinmem: second"}));
}

TEST(Locks, TakenOutOfOrderStopADebugBuild) {
  const auto out_of_order = [] {
    Mutex<LockRank::Checker> later;
    SpinLock<LockRank::Allocator> earlier;
    const std::scoped_lock first(later);
    const std::scoped_lock second(earlier);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEBUG_DEATH(out_of_order(), "was taken under");
}

}  // namespace
}  // namespace twinmem::detail
