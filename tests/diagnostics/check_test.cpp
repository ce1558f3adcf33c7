#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <fstream>
#include <thread>

#include "diagnostics/check_reports.hpp"

namespace twinmem::test {
namespace {

TEST(Check, SeesTheHostUseWhatAPendingCopyIsUsing) {
  Reports::of([](Reports& reports) {
    Array<Byte> u(64 * kib, {.label = "u"});
    const OwnedStream stream;
    {
      stall(stream, 300000);
      u.to_device(stream);
      read(&u[5]);
      EXPECT_EQ(reports.rest(), Lines());
      write(&u[5], 1);
      EXPECT_TRUE(reports.one({"writes byte 5 of 'u'", "to_device at", here(__LINE__ - 4)}));
    }
    stream.wait();
    {
      stall(stream, 300000);
      to_host({region(u), region(u.data(), 1)}, stream);
      read(&u[9000]);
      EXPECT_TRUE(reports.one({"byte 9000", "to_host at"}));
    }
    u.to_host(stream);
    stream.wait();
    std::ofstream("/dev/null").write(reinterpret_cast<const char*>(u.data()), std::ssize(u));
    write(&u[0], 1);
  });
}

TEST(Check, SeesWritesPastEitherEndOnEitherSide) {
  for (const bool pool : {true, false}) {
    Reports::of(
        [](Reports& reports) {
          const OwnedStream stream;
          for (const int offset : {-1, 4096, 4200}) {
            const std::string byte = "byte " + std::to_string(offset) + " of 'u'";
            const std::string_view end = offset < 0 ? "before the start" : "past the end";
            Array<Byte> mirrored(4096, {.label = "u", .mirror = Mirror::Lazy});
            write(mirrored.data() + offset, 0);
            mirrored.to_device(stream);
            EXPECT_TRUE(reports.one({byte, end, "on the host"}));
            device_set(mirrored.device_data() + offset, 1, 0, stream);
            mirrored.to_host();
            EXPECT_TRUE(reports.one({byte, end, "on the device"}));
            Array<Byte> device(4096, {.kind = AllocKind::Device, .label = "u"});
            device_set(device.data() + offset, 1, 0, stream);
            device.reset(stream);
            EXPECT_TRUE(reports.one({byte, end, "on the device", "check_test.cpp"}));
          }
        },
        {.pool = pool});
  }
}

TEST(Check, SeesUseAfterReleaseAndDoubleRelease) {
  Reports::of([](Reports& reports) {
    const std::string allocated = here(__LINE__ + 1);
    auto* const u = manager().allocate<Byte>(100, {.label = "u"});
    manager().release(u);
    const Array<Byte> successor(100);
    read(u + 8);
    EXPECT_TRUE(reports.one({"use after release", "byte 8 of 'u'", allocated}));
    manager().release(u);
    EXPECT_TRUE(reports.one({"released already", "'u'", allocated}));
    EXPECT_TRUE(throws<InvalidPointer>([&] { to_device(u, 1); }, {"released already", "'u'"}));

    auto* const device = manager().allocate<Byte>(100, {.kind = AllocKind::Device, .label = "device"});
    const OwnedStream named;
    const OwnedStream other;
    manager().release(device, named);
    device_set(device + 3, 1, 0, other);
    other.wait();
    manager().trim();
    EXPECT_TRUE(reports.one({"after release", "byte 3 of 'device'"}));
  });
}

TEST(Check, SeesSimulatedDeviceMemoryTouchedOutsideStreamWork) {
  if (!on_backend("sim")) GTEST_SKIP();
  Reports::of([](Reports& reports) {
    Array<Byte> u(100, {.label = "u"});
    const OwnedStream stream;
    device_set(u.device_data(), 100, 1, stream);
    stream.wait();
    EXPECT_EQ(reports.rest(), Lines());
    EXPECT_EQ(read(u.device_data() + 99), 1);
    EXPECT_TRUE(reports.one({"outside stream work", "byte 99 of 'u'"}));
  });
}

TEST(Check, LetsKernelsUseThreadsAndHostWorkMakeSystemCalls) {
  Reports::of([](Reports&) {
    Array<Byte> u(64 * kib);
    const OwnedStream stream;
    for (int step = 0; on_backend("sim") && step < 300; ++step) {
      stream.enqueue([device = u.device_data()] {
        const std::jthread helper([=] { write(device + 1, 1); });
        write(device, 1);
      });
    }
    std::atomic<ssize_t> got = 0;
    const int zeros = open("/dev/zero", O_RDONLY);
    stall(stream);
    stream.enqueue([&] { got = ::read(zeros, u.data(), u.size()); });
    u.to_device(stream);
    stream.wait();
    EXPECT_EQ(got, std::ssize(u));

    static_cast<void>(on_device(u, Access::Write));
    on_host(u, Access::Write);
    EXPECT_EQ(::read(zeros, u.data(), u.size()), std::ssize(u));
    std::jthread([&] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      u.to_host();
    }).join();
  });
}

TEST(Check, AWarningHandlerMayEndTheProgram) {
  if (!discrete()) GTEST_SKIP();
  const auto program = [] {
    initialize({.check = true});
    set_warning_handler([](std::string_view) { std::exit(3); });
    Array<Byte> u(100);
    const OwnedStream stream;
    device_set(u.device_data(), 100, 1, stream);
    stream.wait();
    read(u.data());
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(3), "");
}

TEST(Check, HeldMemoryGivesWayToABudget) {
  Reports::of(
      [](Reports&) {
        for (int i = 0; i < 20; ++i) EXPECT_NO_THROW(Array<Byte>(3 * mib, {.kind = AllocKind::Device}));
      },
      {.device_budget = 4 * mib});
}

sigjmp_buf recovery;

TEST(Check, PassesOtherFaultsToTheHandlersBeforeAndAfterIt) {
  if (!discrete()) GTEST_SKIP();
  in_fresh_process([] {
    static struct sigaction before_ours;
    struct sigaction action = {};

    action.sa_handler = [](int) { siglongjmp(recovery, 1); };
    sigaction(SIGSEGV, &action, nullptr);
    initialize({.check = true});
    const Array<Byte> first(1);
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = [](int signal, siginfo_t* info, void* context) {
      before_ours.sa_sigaction(signal, info, context);
    };
    sigaction(SIGSEGV, &action, &before_ours);
    const Array<Byte> second(1);

    auto* const page = static_cast<Byte*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (sigsetjmp(recovery, 1) != 0) return;
    read(page);
    ADD_FAILURE() << "the fault was swallowed";
  });
}

TEST(Check, LeavesARealCrashACrash) {
  const auto crash = [] {
    std::signal(SIGSEGV, SIG_DFL);
    initialize({.check = true});
    const Array<Byte> block(1);
    read(static_cast<Byte*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
  };
  EXPECT_EXIT(crash(), testing::KilledBySignal(SIGSEGV), "");
}

TEST(Check, SaysOnceThatItHasRunOutOfMappings) {
  if (!on_backend("sim")) GTEST_SKIP();
  Reports::of([](Reports& reports) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    if (page > 4 * kib) GTEST_SKIP() << "the array would take several GiB";
    constexpr std::size_t pages = 34000;
    Array<Byte> u(pages * page, {.kind = AllocKind::HostAligned});
    const OwnedStream stream;
    stream.enqueue([device = u.device_data(), page] {
      for (std::size_t i = 0; i < pages; i += 2) device[i * page] = 1;
    });
    stream.wait();
    for (std::size_t i = 1; i < pages; i += 2) read(&u[i * page]);
    EXPECT_TRUE(reports.one({"no more memory mappings", "will now miss"}));
  });
}

}  // namespace
}  // namespace twinmem::test
