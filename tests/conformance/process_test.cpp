// What real processes do: they fork, start threads, and call twinmem from their warning handlers.
#include <sys/wait.h>
#include <unistd.h>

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

}  // namespace
}  // namespace twinmem::test
