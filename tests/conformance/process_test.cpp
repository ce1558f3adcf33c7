// What real processes do: they fork, start threads, and call twinmem from their warning handlers.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

TEST(WarningHandlers, MayAskAboutTheBlockThatTheyAreToldOf) {
  if (!discrete()) GTEST_SKIP();
  with_config({.check = true}, [] {
    Array<double> u(4096, {.label = "u"});
    std::string seen;
    set_warning_handler([&](std::string_view) {
      seen += manager().label(u.data()) + (is_current(u, Side::Host) ? " is current" : " is stale");
      EXPECT_EQ(report().blocks.size(), 1U);
    });
    on_host(u, Access::Write)[0] = 1;
    static_cast<void>(on_device(u, Access::Read));
    u[0] = 2;
    static_cast<void>(on_device(u, Access::Read));
    set_warning_handler({});
    EXPECT_EQ(seen, "u is current");
  });
}

TEST(WarningHandlers, MayCallTwinmemWhileItStarts) {
  in_fresh_process([] {
    setenv("TWINMEM_CHEK", "on", 1);
    static std::vector<std::size_t> live;
    set_warning_handler([](std::string_view) { live.push_back(manager().stats().live_bytes); });
    manager();
    EXPECT_EQ(live, std::vector<std::size_t>{0});
  });
}

/// Forks while `busy` runs again and again on another thread. Gives how many children failed to exit.
int stuck_children(const std::function<void()>& busy, const std::function<void()>& in_child) {
  std::atomic<bool> stop = false;
  const std::jthread thread([&] {
    while (!stop) busy();
  });
  int stuck = 0;
  for (int i = 0; i < 30 && stuck == 0; ++i) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      in_child();
      _exit(0);  // a sanitizer's own exit handlers do not survive a fork among threads
    }
    int status = -1;
    waitpid(child, &status, 0);
    stuck += status != 0 ? 1 : 0;
  }
  stop = true;
  return stuck;
}

TEST(Fork, AChildCanDestroyWhatAnotherThreadWasUsing) {
  if (on_real_gpu()) GTEST_SKIP() << "the card is shared";
  struct Inherited {
    PoolAllocator pool;
    OwnedStream stream;
    Array<std::uint8_t> array{mib, {.pool = &pool}};
    Array<std::uint8_t> held{8};
    DeviceAccess<std::uint8_t> access = on_device(held, Access::Read, stream);
    Group group;
  };
  std::optional<Inherited> globals(std::in_place);
  const auto allocate = [] { const Array<char> temporary(100); };
  const auto transfer = [&] {
    static_cast<void>(on_device(globals->array, Access::ReadWrite, globals->stream));
    on_host(globals->array, Access::ReadWrite);
    globals->group.release(globals->group.allocate<int>(1));
  };
  allocate();
  transfer();
  EXPECT_EQ(stuck_children(allocate, [&] { globals.reset(); }), 0);
  EXPECT_EQ(stuck_children(transfer, [&] { globals.reset(); }), 0);
}

TEST(Fork, AChildOfAQuietProcessGoesOnUsingAHostBackend) {
  if (on_backend("cuda")) GTEST_SKIP();
  Array<int> inherited(10);
  const auto use = [&] {
    inherited.reset();
    Array<int>(10).to_device();
    if (manager().debug_count() != 0) _exit(1);
  };
  EXPECT_EQ(stuck_children([] { std::this_thread::yield(); }, use), 0);
}

}  // namespace
}  // namespace twinmem::test
