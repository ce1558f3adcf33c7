// These tests give checked arrays to the C library, whose system calls get no fault from a protected page.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <thread>

#include "diagnostics/check_reports.hpp"

namespace twinmem::test {
namespace {

/// Holds a file in memory, and an array whose second half is stale on the host.
class HalfStale {
 public:
  static constexpr std::size_t half = 100 * kib + 8;

  HalfStale() {
    std::ranges::fill(array, 1);
    array.to_device();
  }
  HalfStale(const HalfStale&) = delete;
  HalfStale& operator=(const HalfStale&) = delete;
  ~HalfStale() { close(file); }

  /// Runs the kernel again, and rewinds the file.
  void renew() {
    const OwnedStream stream;
    device_set(array.device_data() + half, half, ++value_, stream);
    stream.wait();
    lseek(file, 0, SEEK_SET);
  }
  std::string path() const { return "/proc/self/fd/" + std::to_string(file); }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  Array<Byte> array = Array<Byte>(2 * half, {.label = "u"});
  int file = memfd_create("check", 0);
  // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  Byte value_ = 1;
};

using FileCall = std::function<std::size_t(HalfStale&, Byte*, std::size_t)>;

std::size_t with_stdio(const HalfStale& data, const std::function<std::size_t(std::FILE*)>& call) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(data.path().c_str(), "r+"),
                                                             std::fclose);
  return call(file.get());
}

std::vector<FileCall> ways_to_write() {
  return {
      [](HalfStale& data, Byte* first, std::size_t bytes) { return ::write(data.file, first, bytes); },
      [](HalfStale& data, Byte* first, std::size_t bytes) { return pwrite(data.file, first, bytes, 0); },
      [](HalfStale& data, Byte* first, std::size_t bytes) {
        const std::array parts = {iovec{first, 1}, iovec{first + 1, bytes - 1}};
        return writev(data.file, parts.data(), 2);
      },
      [](HalfStale& data, Byte* first, std::size_t bytes) {
        return with_stdio(data, [&](std::FILE* file) { return std::fwrite(first, 1, bytes, file); });
      },
      [](HalfStale& data, Byte* first, std::size_t bytes) {
        std::ofstream file(data.path());
        return file.write(reinterpret_cast<const char*>(first), static_cast<std::streamsize>(bytes)).flush()
                   ? bytes
                   : 0;
      }};
}

std::vector<FileCall> ways_to_read() {
  return {[](HalfStale& data, Byte* first, std::size_t bytes) { return ::read(data.file, first, bytes); },
          [](HalfStale& data, Byte* first, std::size_t bytes) {
            return syscall(SYS_read, data.file, first, bytes);
          },
          [](HalfStale& data, Byte* first, std::size_t bytes) {
            return with_stdio(data, [&](std::FILE* file) { return std::fread(first, 1, bytes, file); });
          },
          [](HalfStale& data, Byte* first, std::size_t bytes) {
            std::ifstream file(data.path());
            return file.read(reinterpret_cast<char*>(first), static_cast<std::streamsize>(bytes)).gcount();
          }};
}

TEST(CheckCalls, WritesCurrentBytesInSilenceAndReportsStaleOnes) {
  Reports::of([](Reports& reports) {
    for (const FileCall& write_file : ways_to_write()) {
      HalfStale data;
      data.renew();
      EXPECT_EQ(write_file(data, data.array.data(), data.half), data.half);
      EXPECT_EQ(reports.rest(), Lines());
      EXPECT_EQ(write_file(data, data.array.data(), 2 * data.half), 2 * data.half);
      EXPECT_TRUE(reports.one({"reads byte " + std::to_string(data.half), "check_calls_test.cpp"}));
    }
  });
}

TEST(CheckCalls, ReadsAFileOverStaleBytes) {
  Reports::of([](Reports&) {
    HalfStale data;
    Bytes stored(2 * data.half, 1);
    for (const FileCall& read_file : ways_to_read()) {
      ++stored.front();
      ASSERT_EQ(pwrite(data.file, stored.data(), stored.size(), 0), std::ssize(stored));
      data.renew();
      EXPECT_EQ(read_file(data, data.array.data(), stored.size()), stored.size());
      EXPECT_EQ(host_bytes(data.array.data(), stored.size()), stored);
      data.array.to_device();
    }
  });
}

TEST(CheckCalls, AShortReadLeavesTheRestStale) {
  Reports::of([](Reports& reports) {
    HalfStale data;
    ASSERT_EQ(pwrite(data.file, "\1\1\1\1\1\1\1\1", 8, 0), 8);
    data.renew();
    EXPECT_EQ(::read(data.file, &data.array[data.half], data.half), 8);
    read(&data.array[data.half]);
    EXPECT_EQ(reports.rest(), Lines());
    read(&data.array[(2 * data.half) - 1]);
    EXPECT_TRUE(reports.one({"of 'u'"}));
  });
}

auto* write_through_table = &pwrite;

TEST(CheckCalls, ServesTablesOfFunctionsSignalHandlersAndChildren) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer runs signal handlers with every signal blocked";
#endif
  Reports::of([](Reports&) {
    static HalfStale* data = nullptr;
    HalfStale made;
    data = &made;
    data->renew();
    EXPECT_EQ(write_through_table(data->file, data->array.data(), data->half, 0), data->half);

    struct sigaction checkpoint = {};
    sigfillset(&checkpoint.sa_mask);
    checkpoint.sa_handler = [](int) { read(data->array.data()); };
    sigaction(SIGUSR1, &checkpoint, nullptr);
    data->renew();
    EXPECT_EQ(raise(SIGUSR1), 0);

    // Pinned memory is kept out of a child.
    Array<Byte> shared(mib, {.kind = AllocKind::HostAligned});
    std::ranges::fill(shared, 3);
    const std::jthread syncing([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) to_device(shared.data(), 64 * kib);
    });
    for (int i = 0; i < 5; ++i) {
      const pid_t child = fork();
      if (child == 0) std::_Exit(read(&shared[mib - 1]));
      int status = 0;
      waitpid(child, &status, 0);
      EXPECT_EQ(status, 3 << 8);
    }
  });
}

TEST(CheckCalls, KeepsABufferOpenWhileAnotherThreadsCallBlocks) {
  Reports::of([](Reports&) {
    Array<Byte> u(4 * kib);
    std::array<int, 2> ends = {};
    ASSERT_EQ(pipe(ends.data()), 0);
    const std::jthread reader([&] { EXPECT_EQ(::read(ends[0], u.data(), 3), 3); });
    const OwnedStream stream;
    for (int i = 0; i < 20; ++i) {
      stream.wait();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    EXPECT_EQ(::write(ends[1], "abc", 3), 3);
  });
}

TEST(CheckCalls, SurvivesALaterHandlerAndAThreadThatBlocksSignals) {
  Reports::of([](Reports& reports) {
    HalfStale data;
    data.renew();
    static_cast<void>(std::signal(SIGSEGV, [](int) { std::_Exit(9); }));
    std::jthread([&] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      EXPECT_EQ(read(data.array.data()), 1);
      read(&data.array[2 * data.half - 1]);
    }).join();
    EXPECT_TRUE(reports.one({"of 'u'"}));
  });
}

}  // namespace
}  // namespace twinmem::test
