#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <fstream>
#include <thread>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

using Byte = std::uint8_t;
using Lines = std::vector<std::string>;

Byte read(const Byte* address) { return *static_cast<const volatile Byte*>(address); }
void write(Byte* address, Byte value) { *static_cast<volatile Byte*>(address) = value; }
std::string here(int line = __builtin_LINE()) { return "check_test.cpp:" + std::to_string(line); }

/// Runs `body` in check mode. It takes each report that it expects, and there may be no others.
class Reports {
 public:
  static void of(const std::function<void(Reports&)>& body, Config config = {}) {
    if (!discrete()) GTEST_SKIP();
    config.check = true;
    with_config(config, [&] {
      Reports reports;
      body(reports);
      finalize();
      EXPECT_EQ(reports.rest(), Lines());
    });
  }

  testing::AssertionResult one(std::initializer_list<std::string_view> parts) {
    const Lines lines = rest();
    if (lines.size() != 1) return testing::AssertionFailure() << "reports: " << testing::PrintToString(lines);
    return mentions(lines[0], parts);
  }
  Lines rest() {
    const auto first = static_cast<std::ptrdiff_t>(std::exchange(taken_, warnings_.lines().size()));
    return {warnings_.lines().begin() + first, warnings_.lines().end()};
  }

 private:
  Warnings warnings_;
  std::size_t taken_ = 0;
};

TEST(Check, SeesTheHostUseWhatIsCurrentOnlyOnTheDevice) {
  Reports::of([](Reports& reports) {
    for (const AllocKind kind : {AllocKind::HostPinned, AllocKind::HostAligned}) {
      const std::string allocated = here(__LINE__ + 1);
      Array<Byte> u(100, {.kind = kind, .label = "u \"50%\""});
      const OwnedStream stream;
      const std::string written = here(__LINE__ + 1);
      device_set(on_device(u, Access::Write, stream).data(), 100, 3, stream);
      read(&u[42]);
      read(&u[43]);
      EXPECT_TRUE(
          reports.one({"byte 42 of 'u \"50%\"'", allocated, "only on the device", written, "addr2line"}));
      EXPECT_EQ(on_host(u, Access::Read)[42], 3);
      static_cast<void>(on_device(u, Access::ReadWrite, stream));
      write(&u[7], 1);
      EXPECT_TRUE(reports.one({"byte 7"}));
    }
  });
}

TEST(Check, ProtectsOnlyTheStalePagesOfABlockOrAnAdoptedArray) {
  Reports::of([](Reports& reports) {
    Bytes vector(mib);
    const Adoption adoption(vector, {.label = "vector"});
    static_cast<void>(on_device(&vector[300 * kib], 300 * kib, Access::Write));
    write(&vector[(300 * kib) - 1], read(&vector[600 * kib]));
    EXPECT_EQ(reports.rest(), Lines());
    read(&vector[400 * kib]);
    EXPECT_TRUE(reports.one({"byte 409600 of 'vector'", "adopted at"}));
  });
}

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
      EXPECT_TRUE(reports.one({"wrote byte 5 of 'u'", "to_device from", here(__LINE__ - 4)}));
    }
    stream.wait();
    {
      stall(stream, 300000);
      to_host({region(u), region(u.data(), 1)}, stream);
      read(&u[9000]);
      EXPECT_TRUE(reports.one({"byte 9000", "to_host from"}));
    }
    u.to_host(stream);
    stream.wait();
    std::ofstream("/dev/null").write(reinterpret_cast<const char*>(u.data()), std::ssize(u));
    write(&u[0], 1);
  });
}

TEST(Check, SeesAHostWriteThatTrackingWasNotToldOf) {
  Reports::of([](Reports& reports) {
    Array<Byte> u(10000, {.label = "u"});
    const OwnedStream stream;
    std::ranges::fill(u, 0);
    u.to_device();
    u[9001] = 1;
    static_cast<void>(on_device(u.data(), 9001, Access::Read, stream));
    EXPECT_EQ(reports.rest(), Lines());
    static_cast<void>(on_device(u, Access::Read, stream));
    EXPECT_TRUE(reports.one({"byte 9001 of 'u'", "stale mirror", here(__LINE__ - 1), "mark_modified"}));
    u[5] = 1;
    mark_modified(&u[5], 1, Side::Host);
    static_cast<void>(on_device(u, Access::Read, stream));
  });
}

TEST(Check, LetsTheHostUseAnUntrackedBlockAfterAFillOnTheDevice) {
  Reports::of([](Reports& reports) {
    Array<Byte> u(10000, {.label = "u"});
    fill(u.device_data(), u.size(), Byte{1});
    write(&u[5000], 2);
    u.to_device();
    fill(u.device_data() + 10, 5, Byte{3});
    EXPECT_EQ(on_host(u, Access::Read)[10], 3);
    EXPECT_EQ(reports.rest(), Lines());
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
    static_cast<void>(on_device(u, Access::Write));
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

TEST(Check, FindsAStaleReadAmongThousandsOfRanges) {
  Reports::of([](Reports& reports) {
    constexpr std::size_t strip = 64 * kib;  // whole pages on any machine
    Array<Byte> u(2000 * strip, {.kind = AllocKind::HostAligned, .label = "u"});
    for (std::size_t i = 1; i < 2000; i += 2)
      static_cast<void>(on_device(&u[i * strip], strip, Access::Write));
    read(&u[1998 * strip]);
    EXPECT_EQ(reports.rest(), Lines());
    read(&u[1999 * strip]);
    EXPECT_TRUE(reports.one({"byte " + std::to_string(1999 * strip), "current only on the device"}));
  });
}

TEST(Check, SaysOnceThatItHasRunOutOfMappings) {
  if (!on_backend("sim")) GTEST_SKIP();
  Reports::of([](Reports& reports) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    Array<Byte> u(34000 * page, {.kind = AllocKind::HostAligned});
    for (std::size_t i = 0; i < 34000; i += 2)
      static_cast<void>(on_device(&u[i * page], page, Access::Write));
    EXPECT_TRUE(reports.one({"no more memory mappings", "will now miss"}));
  });
}

}  // namespace
}  // namespace twinmem::test
