#include "sim/scheduler.hpp"

#include <gtest/gtest.h>

#include <set>
#include <string>
#include <thread>

namespace twinmem::detail {
namespace {

/// Two queues, where "C" waits for "a".
std::string schedule(std::uint64_t seed) {
  Scheduler scheduler(seed);
  const auto first = scheduler.create_queue(0);
  const auto second = scheduler.create_queue(0);
  std::string order;
  const auto add = [&](const auto& queue, char name) {
    scheduler.submit(queue, [&order, name] { order += name; });
  };
  add(first, 'a');
  const Scheduler::Point after_a = scheduler.end_of(first);
  add(first, 'b');
  add(second, 'B');
  scheduler.order_after(second, after_a);
  add(second, 'C');
  EXPECT_EQ(order, "");
  scheduler.wait_device(0);
  return order;
}

TEST(Scheduler, EachSeedGivesOneLegalScheduleAndSeedsDiffer) {
  std::set<std::string> seen;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    EXPECT_EQ(schedule(seed), schedule(seed));
    seen.insert(schedule(seed));
  }
  EXPECT_EQ(seen, (std::set<std::string>{"abBC", "aBbC", "aBCb", "BabC", "BaCb"}));
}

TEST(Scheduler, SeedZeroRunsOnlyWhatAWaitNeedsAndPollingEnds) {
  Scheduler scheduler(0);
  const auto idle = scheduler.create_queue(0);
  const auto wanted = scheduler.create_queue(0);
  int ran = 0;
  scheduler.submit(idle, [&] { ran += 10; });
  scheduler.submit(wanted, [&] { ran += 1; });
  scheduler.wait(scheduler.end_of(wanted));
  EXPECT_EQ(ran, 1);
  EXPECT_FALSE(scheduler.poll(scheduler.end_of(idle)));
  while (!scheduler.poll(scheduler.end_of(idle))) {
  }
  EXPECT_EQ(ran, 11);
}

TEST(Scheduler, AStepThatIsNotAllowedHoldsUpOnlyItsOwnQueue) {
  Scheduler scheduler(0);
  const auto held = scheduler.create_queue(0);
  const auto other = scheduler.create_queue(0);
  bool allowed = false;
  scheduler.submit(other, [&] { allowed = true; });
  scheduler.push(held, {.allowed = [&] { return allowed; }});
  for (int i = 0; i < 100; ++i) ASSERT_FALSE(scheduler.poll(scheduler.end_of(held)));
  scheduler.wait_device(0);
  EXPECT_TRUE(scheduler.passed(scheduler.end_of(held)));
}

TEST(Scheduler, AQueueThatIsSetGoingRunsThatFarAndTakesWhatItFollowsAlong) {
  Scheduler scheduler(0);
  const auto first = scheduler.create_queue(0);
  const auto second = scheduler.create_queue(0);
  scheduler.submit(first, [] {});
  scheduler.order_after(second, scheduler.end_of(first));
  const Scheduler::Point goal = scheduler.end_of(second);
  scheduler.submit(second, [] {});
  scheduler.run_in_background(goal);
  while (!scheduler.passed(goal)) std::this_thread::yield();
  scheduler.stop();
  EXPECT_TRUE(scheduler.passed(scheduler.end_of(first)));
  EXPECT_FALSE(scheduler.passed(scheduler.end_of(second)));
}

}  // namespace
}  // namespace twinmem::detail
