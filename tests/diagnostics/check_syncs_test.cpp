// These tests make and avoid the mistakes that check mode finds by comparing a block's sides.
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <thread>

#include "diagnostics/check_reports.hpp"

namespace twinmem::test {
namespace {

#ifdef __x86_64__
constexpr bool single_steps = true;
#else
constexpr bool single_steps = false;
#endif

bool has_watchpoints() {
  static std::uint64_t word = 0;
  perf_event_attr event = {};
  event.type = PERF_TYPE_BREAKPOINT;
  event.size = sizeof event;
  event.bp_type = HW_BREAKPOINT_RW;
  // NOLINTBEGIN(*-pro-type-union-access)
  event.bp_addr = reinterpret_cast<std::uintptr_t>(&word);
  event.bp_len = sizeof word;
  // NOLINTEND(*-pro-type-union-access)
  event.exclude_kernel = event.exclude_hv = 1;
  return close(static_cast<int>(syscall(SYS_perf_event_open, &event, 0, -1, -1, 0))) == 0;
}

/// Makes an array of zeros whose sides agree.
Array<Byte> synced(std::size_t bytes, std::string_view label = "u", AllocKind kind = AllocKind::HostPinned) {
  Array<Byte> array(bytes, {.kind = kind, .label = label});
  std::ranges::fill(array, 0);
  array.to_device();
  return array;
}

void kernel_sets(Byte* device, std::size_t count, Byte value) {
  const OwnedStream stream;
  device_set(device, count, value, stream);
  stream.wait();
}

void kernel_adds(Byte* device, std::size_t count, Byte value) {
  const OwnedStream stream;
  launch({device, device, count, 1, value}, stream);
  stream.wait();
}

TEST(CheckSyncs, NamesTheHostsReadOfWhatAKernelHasChanged) {
  Reports::of([](Reports& reports) {
    for (const AllocKind kind : {AllocKind::HostPinned, AllocKind::HostAligned}) {
      const std::string label = kind == AllocKind::HostPinned ? "u \"50%\" {}" : "v";
      const std::string allocated = here(__LINE__ + 1);
      Array<Byte> u(100, {.kind = kind, .label = label});
      std::ranges::fill(u, 0);
      const std::string uploaded = here(__LINE__ + 1);
      u.to_device();
      kernel_adds(u.device_data(), 100, 3);
      const volatile Byte* const values = u.data();
      EXPECT_EQ(+values[42], 0);
      EXPECT_TRUE(reports.one({"the host at", here(__LINE__ - 1), "byte 42 of '" + label, allocated,
                               "last sync was the to_device", uploaded, "call to_host before"}));
      u.to_host();
      EXPECT_EQ(u[42], 3);
    }
  });
}

TEST(CheckSyncs, FindsOneStaleByteInACopyOrASumOfTheWholeArray) {
  if (!single_steps) GTEST_SKIP();
  Reports::of([](Reports& reports) {
    for (const std::size_t bytes : {200U, 3000U, 3000000U}) {
      Array<Byte> u = synced(bytes, std::to_string(bytes));
      kernel_sets(u.device_data() + (bytes / 2) + 3, 1, 7);
      Bytes copied(bytes);
      std::memcpy(copied.data(), u.data(), bytes);
      EXPECT_TRUE(reports.one({"reads byte", here(__LINE__ - 1)}));
      EXPECT_EQ(copied.back(), 0);
      kernel_sets(u.device_data(), 0, 0);
      EXPECT_EQ(std::accumulate(u.begin(), u.end(), 0), 0);
      EXPECT_TRUE(reports.one({"byte " + std::to_string((bytes / 2) + 3), here(__LINE__ - 1)}));
    }
  });
}

TEST(CheckSyncs, FindsAReadThatComesBeforeTheKernelHasRun) {
  if (!on_backend("sim") && !on_real_gpu()) GTEST_SKIP() << "the double runs work only for a wait";
  Reports::of([](Reports& reports) {
    Array<Byte> u(10000, {.label = "u"});
    std::ranges::fill(u, 0);
    const OwnedStream stream;
    u.to_device(stream);
    stall(stream);
    launch({u.device_data(), u.device_data(), u.size(), 1, 1}, stream);
    read(&u[7]);
    EXPECT_TRUE(reports.one({"reads byte 7 of 'u'"}));
  });
}

TEST(CheckSyncs, FindsAReadOfAnOutputThatWasNeverUploaded) {
  Reports::of([](Reports& reports) {
    Bytes out(mib, 1);
    const Adoption adoption(out, {.label = "out"});
    kernel_sets(static_cast<Byte*>(manager().device_ptr(out.data())), out.size(), 255);
    read(&out[400 * kib]);
    EXPECT_TRUE(reports.one({"byte 409600 of 'out'", "adopted at", "never been synced"}));
  });
}

TEST(CheckSyncs, FindsAReadOfAnAdoptedArrayAfterItsRelease) {
  if (!discrete()) GTEST_SKIP();
  if (!has_watchpoints()) GTEST_SKIP() << "the system gives no debug registers";
  Reports::of([](Reports& reports) {
    const auto changed_on_device = [](std::size_t bytes) {
      Bytes values(bytes);
      const Adoption adoption(values, {.label = "values"});
      to_device(values);
      kernel_sets(device_ptr(values.data()) + 64, 64, 1);
      return values;
    };
    Bytes overwritten = changed_on_device(200);
    for (Byte& value : overwritten) write(&value, 0);
    read(&overwritten[64]);
    for (const std::size_t bytes : {std::size_t{200}, 40 * mib}) {
      changed_on_device(bytes);
      const std::unique_ptr<void, void (*)(void*)> zeros(std::calloc(bytes, 1), std::free);
      read(static_cast<const Byte*>(zeros.get()) + 64);
    }
    EXPECT_EQ(reports.rest(), Lines());

    const Bytes kept = changed_on_device(200);
    read(&kept[64]);
    EXPECT_TRUE(reports.one({"reads byte 64 of 'values'", "call to_host before the release"}));
  });
}

TEST(CheckSyncs, ReportsAMistakeInALoopOnceAndCountsIt) {
  Reports::of([](Reports& reports) {
    Array<Byte> u = synced(10000);
    for (int step = 0; step < 50; ++step) {
      kernel_adds(u.device_data(), u.size(), 1);
      read(&u[5]);
      read(&u[9000]);
    }
    EXPECT_TRUE(reports.one({"byte 5 of 'u'"}));
    u.reset();
    finalize();
    EXPECT_TRUE(reports.one({"stale read on the host", "has happened 50 times to 'u'"}));
  });
}

TEST(CheckSyncs, LetsTheHostReadConstantsAndOverwriteStaleValues) {
  Reports::of([](Reports&) {
    for (const std::size_t bytes : {std::size_t{256}, 3 * mib}) {
      Array<Byte> u = synced(bytes);
      kernel_sets(u.device_data() + 64, bytes - 128, 1);
      for (std::size_t i = 0; i < 64; ++i) read(&u[i]), read(&u[bytes - 1 - i]);
      // Most of the new values are those that the host had already.
      for (std::size_t i = 0; i < bytes; ++i) write(&u[i], i % 100 == 0 ? 9 : 0);
      EXPECT_EQ(std::ranges::count(u, 0), bytes - ((bytes + 99) / 100));
      u.to_device();

      kernel_sets(u.device_data(), bytes, 2);
      std::memset(u.data(), 0, bytes);
      u[8] = 1;
      u.to_device();

      kernel_sets(u.device_data(), bytes, 3);
      {
        const auto half = [&](std::size_t first) {
          for (std::size_t i = first; i < first + (bytes / 2); ++i) write(&u[i], i == 16 ? 5 : 0);
        };
        const std::jthread second(half, bytes / 2);
        half(0);
      }
      u.to_device();
    }
  });
}

TEST(CheckSyncs, LetsTheHostReadAByteBesideStaleOnes) {
  Reports::of([](Reports&) {
    Array<Byte> u = synced(10000);
    kernel_sets(u.device_data() + 4, u.size() - 4, 1);
    read(&u[3]);
  });
}

TEST(CheckSyncs, TellsTheMembersOfStructuresApart) {
  if (!single_steps) GTEST_SKIP();
  Reports::of([](Reports& reports) {
    constexpr std::size_t count = 20000;
    using Pair = std::uint64_t __attribute__((vector_size(16)));
    Array<Byte> u = synced(count * sizeof(Pair));
    Bytes changed(u.size());
    for (std::size_t i = 0; i < count; ++i) changed[(i * sizeof(Pair)) + 8] = 1;
    copy(u.device_data(), changed.data(), u.size());
    for (std::size_t i = 0; i < count; ++i) {
      const Pair both = reinterpret_cast<const volatile Pair*>(u.data())[i];
      EXPECT_EQ(both[0], 0);
    }
    EXPECT_EQ(reports.rest(), Lines());
    for (std::size_t i = 0; i < count; ++i) read(&u[i * sizeof(Pair)]), read(&u[(i * sizeof(Pair)) + 8]);
    EXPECT_TRUE(reports.one({"reads byte 8 of 'u'"}));
  });
}

#ifdef __x86_64__
TEST(CheckSyncs, LetsMemcmpLoadBeyondItsBytes) {
  Reports::of([](Reports&) {
    Array<Byte> u = synced(10000);
    kernel_sets(u.device_data() + 1, u.size() - 1, 1);
    const volatile std::size_t count = 1;
    EXPECT_EQ(std::memcmp(u.data(), Bytes(100).data(), count), 0);
  });
}

TEST(CheckSyncs, LetsAShuffleDiscardAStaleMember) {
  Reports::of([](Reports&) {
    using Pair = std::uint64_t __attribute__((vector_size(16)));
    Array<Byte> u = synced(1000 * sizeof(Pair));
    Bytes changed(u.size());
    for (std::size_t at = 0; at < u.size(); at += sizeof(Pair)) changed[at] = 1;
    copy(u.device_data(), changed.data(), u.size());
    Pair seconds = {};
    asm volatile("punpckhqdq %1, %0" : "+x"(seconds) : "m"(*reinterpret_cast<const Pair*>(u.data())));
    EXPECT_EQ(seconds[1], 0);
  });
}
#endif

TEST(CheckSyncs, LetsASyncDiscardChangesIfItBringsNothingNew) {
  Reports::of([](Reports&) {
    Array<Byte> u = synced(10000);
    kernel_sets(u.device_data(), u.size(), 1);
    u.to_device();
    std::ranges::fill(u, 2);
    u.to_host();
    EXPECT_EQ(u[0], 0);
  });
}

TEST(CheckSyncs, LetsTheHostRefillABufferWhileAKernelStillReadsItsMirror) {
  Reports::of([](Reports&) {
    Array<Byte> in = synced(10000, "in");
    Array<Byte> out(10000, {.label = "out"});
    const OwnedStream stream;
    for (Byte batch = 1; batch < 4; ++batch) {
      launch({out.device_data(), in.device_data(), in.size(), 1, 1}, stream);
      std::ranges::fill(in, batch);
      out.to_host(stream);
      in.to_device(stream);
      stream.wait();
      EXPECT_EQ(out[9999], batch);
    }
  });
}

TEST(CheckSyncs, ReportsASyncThatPutsOldValuesOverTheOtherSidesChanges) {
  if (!single_steps) GTEST_SKIP();
  Reports::of([](Reports& reports) {
    const OwnedStream stream;
    Array<Byte> u = synced(800);
    kernel_sets(u.device_data() + 400, 400, 1);
    u[0] = 2;
    u.to_device(stream);
    stream.wait();
    EXPECT_TRUE(reports.one({"the to_device at", here(__LINE__ - 2), "byte 400 of 'u'",
                             "the device has changed", "call to_host before the host writes"}));

    u[16] = 3;
    kernel_sets(u.device_data() + 400, 400, 4);
    to_host({region(u.data(), 100), region(&u[700], 100)});
    EXPECT_EQ(reports.rest().size(), 0) << "each range of a batch either brings or discards";
    u[24] = 3;
    const std::string downloaded = here(__LINE__ + 1);
    u.to_host();
    EXPECT_TRUE(reports.one({"the to_host at", downloaded, "byte 24 of 'u'", "the host has changed"}));
  });
}

TEST(CheckSyncs, LetsEachSideSyncThePartThatItHasWritten) {
  Reports::of([](Reports&) {
    Array<Byte> u = synced(64 * 64);
    const Box inside = {.extents = {64, 64, 1}, .first = {3, 1, 0}, .count = {58, 62, 1}};
    for (Byte step = 1; step < 4; ++step) {
      for (std::size_t row = 1; row < 63; ++row) kernel_sets(u.device_data() + (64 * row) + 3, 58, step);
      std::fill_n(u.data(), 64, step);
      to_device(u.data(), 64);
      to_host(u.data(), inside);
      EXPECT_EQ(std::ranges::count(u, step), 64 + (58 * 62));
    }
  });
}

TEST(CheckSyncs, NamesAKernelsReadOfWhatTheHostHasChanged) {
  if (!on_backend("sim")) GTEST_SKIP();
  Reports::of([](Reports& reports) {
    Array<Byte> u = synced(100000);
    const OwnedStream stream;
    u[70000] = 1;
    Byte seen = 0;
    stream.enqueue([&, device = u.device_data()] { seen = device[0]; });
    stream.wait();
    EXPECT_EQ(reports.rest(), Lines());
    const std::string kernel = here(__LINE__ + 1);
    stream.enqueue([&, device = u.device_data()] { seen = device[70000]; });
    u[0] = 1;
    stream.wait();
    EXPECT_TRUE(reports.one({"a kernel at", kernel, "byte 70000 of 'u'", "call to_device before"}));
  });
}

TEST(CheckSyncs, ExplainsAnUploadThatCountedElementsAsBytes) {
  Reports::of([](Reports& reports) {
    constexpr std::size_t count = 4096;
    Array<double> u(count, {.label = "u"});
    std::ranges::fill(u, 1.0);
    manager().to_device(u.data(), count);
    // On a GPU, the mistake shows when the download brings the few results.
    kernel_adds(reinterpret_cast<Byte*>(u.device_data()), on_backend("sim") ? 8 * count : count, 1);
    u.to_host();
    EXPECT_TRUE(
        reports.one({"byte 4096 of 'u'", "copied only bytes 0 to 4095", "elements of 8 bytes", "to_device"}));
  });
}

TEST(CheckSyncs, FindsADownloadOfAMirrorThatWasNeverUploaded) {
  Reports::of([](Reports& reports) {
    Array<double> u(1000, {.label = "u"});
    std::ranges::fill(u, 1.0);
    u.to_host();
    EXPECT_EQ(reports.rest(), Lines());
    read(reinterpret_cast<const Byte*>(&u[5]));
    EXPECT_TRUE(reports.one({"byte 40 of 'u'", "never had one", "call to_device"}));
  });
}

TEST(CheckSyncs, ChecksWhatTwinmemsOwnCopiesRead) {
  Reports::of([](Reports& reports) {
    Array<Byte> u = synced(10000);
    Array<Byte> other(10000, {.kind = AllocKind::Device});
    const OwnedStream stream;
    u[5000] = 1;
    copy(other.data(), u.device_data(), 5000, stream);
    copy(other.data(), u.device_data(), 10000, stream);
    stream.wait();
    EXPECT_TRUE(reports.one({"copy on the device", here(__LINE__ - 2), "byte 5000 of 'u'"}));

    copy(u.device_data(), u.data(), u.size());
    device_set(u.device_data(), 8, 2, stream);
    copy(other.data(), u.data(), 10000, stream);
    stream.wait();
    EXPECT_TRUE(reports.one({"copy on the host", here(__LINE__ - 2), "byte 0 of 'u'"}));

    kernel_sets(u.device_data(), u.size(), 3);
    fill(other.data(), other.size(), Byte{0});
    copy(u.data(), other.data(), u.size());
    EXPECT_EQ(read(&u[100]), 0);
  });
}

TEST(CheckSyncs, ChecksRawAccessesBesideTrackedOnes) {
  Reports::of([](Reports& reports) {
    Array<Byte> u = synced(10000);
    const OwnedStream stream;
    u[9001] = 1;
    static_cast<void>(on_device(u.data(), 9000, Access::Read, stream));
    static_cast<void>(on_device(u, Access::Read, stream));
    stream.wait();
    EXPECT_TRUE(reports.one({"byte 9001 of 'u'", here(__LINE__ - 2), "on_host or mark_modified"}));

    device_set(on_device(u, Access::ReadWrite, stream).data(), 100, 3, stream);
    stream.wait();
    read(&u[5000]);
    EXPECT_EQ(reports.rest(), Lines());
    read(&u[42]);
    EXPECT_TRUE(reports.one({"byte 42 of 'u'", "call on_host before"}));
    write(&u[5000], 1);
    EXPECT_EQ(on_host(u, Access::Read)[42], 3);
    EXPECT_TRUE(reports.one({"downloads over byte 5000", here(__LINE__ - 1)}));
  });
}

TEST(CheckSyncs, LetsATrackedWriteReplaceWhatAQueuedKernelWrites) {
  Reports::of([](Reports&) {
    Array<Byte> u = synced(10000);
    const OwnedStream stream;
    stall(stream);
    device_set(on_device(u, Access::ReadWrite, stream).data(), u.size(), 3, stream);
    std::ranges::fill(on_host(u, Access::Write), 4);
    read(&u[5000]);
    stream.wait();
    read(&u[5000]);
    EXPECT_EQ(on_host(u, Access::Read)[5000], 4);
  });
}

TEST(CheckSyncs, FindsAMissingWaitForACopyFromAnotherBlock) {
  Reports::of([](Reports& reports) {
    const OwnedStream stream;
    Array<Byte> source = synced(10000, "source");
    Array<Byte> u = synced(10000);
    fill(source.device_data(), source.size(), Byte{7}, stream);
    stall(stream);
    copy(u.data(), source.device_data(), 5000, stream);
    read(&u[9000]);
    EXPECT_EQ(reports.rest(), Lines());
    read(&u[40]);
    EXPECT_TRUE(reports.one({"byte 40 of 'u'", "the copy at", here(__LINE__ - 4), "wait for its stream"}));
    stream.wait();
    copy(u.data(), source.device_data(), u.size(), stream);
    stream.wait();
    EXPECT_EQ(u[9000], 7);
  });
}

TEST(CheckSyncs, DoesNotHideAMissingWaitForAGraph) {
  if (!on_backend("sim")) GTEST_SKIP() << "only a simulated stream is certain to lag";
  Reports::of([](Reports&) {
    const OwnedStream stream;
    Array<Byte> source = synced(100, "source");
    Array<Byte> u = synced(100);
    fill(source.device_data(), source.size(), Byte{7});
    Graph graph(stream, [&] { copy(u.data(), source.device_data(), u.size(), stream); });
    graph.launch(stream);
    EXPECT_NE(u[40], 7);
    stream.wait();
    EXPECT_EQ(u[40], 7);
  });
}

TEST(CheckSyncs, FollowsGraphs) {
  Reports::of([](Reports& reports) {
    Array<Byte> u = synced(64 * kib);
    const OwnedStream stream;
    const auto kernel = [&] {
      launch({u.device_data() + (32 * kib), u.device_data() + (32 * kib), 100, 1, 1}, stream);
    };
    const auto run = [&](const std::function<void()>& work) {
      Graph graph(stream, work);
      for (Byte launches = 1; launches <= 2; ++launches) {
        write(u.data(), static_cast<Byte>(read(u.data()) + 1));
        graph.launch(stream);
        stream.wait();
      }
    };
    run([&] { u.to_device(stream), kernel(), u.to_host(stream); });
    EXPECT_EQ(u[32 * kib], 2);
    EXPECT_EQ(reports.rest(), Lines());

    run([&] { kernel(), u.to_host(stream); });
    EXPECT_TRUE(reports.one({"the to_host", "byte 0 of 'u'"}));
    run([&] { u.to_device(stream), kernel(); });
    EXPECT_TRUE(reports.one({"the to_device", "byte 32768 of 'u'"}));
    read(&u[32 * kib]);
    EXPECT_TRUE(reports.one({"reads byte 32768 of 'u'"}));
  });
}

TEST(CheckSyncs, FollowsResizesAndEvictions) {
  Reports::of(
      [](Reports& reports) {
        Array<Byte> u = synced(10000);
        kernel_sets(u.device_data(), 100, 1);
        u[5000] = 1;
        u.resize(20000);
        read(&u[5000]);
        EXPECT_EQ(reports.rest(), Lines());
        read(&u[50]);
        EXPECT_TRUE(reports.one({"byte 50 of 'u'"}));

        const OwnedStream stream;
        std::vector<Array<Byte>> tiles;
        for (Byte i = 0; i < 4; ++i) {
          tiles.emplace_back(2 * mib, AllocOptions{.label = "tile", .mirror = Mirror::Evictable});
          device_set(on_device(tiles.back(), Access::Write, stream).data(), 2 * mib, i, stream);
        }
        stream.wait();
        EXPECT_GT(manager().stats().evictions, 0);
        EXPECT_EQ(on_host(tiles[1], Access::Read)[7], 1);
        EXPECT_EQ(reports.rest(), Lines());
        read(&tiles[3][7]);
        EXPECT_TRUE(reports.one({"byte 7 of 'tile'"}));
      },
      {.device_budget = 6 * mib});
}

TEST(CheckSyncs, LetsSidesDifferWhereTheProgramOrASettingSaysSo) {
  Reports::of(
      [](Reports& reports) {
        for (const std::string_view label : {"told", "Scratch", "work 7", "a[1]", "scratches"}) {
          Array<Byte> u = synced(100, label);
          if (label == "told") let_sides_differ(u);
          u.resize(200);
          kernel_sets(u.device_data(), 50, 1);
          read(u.data());
        }
        EXPECT_TRUE(reports.one({"'scratches'"}));
        const Byte local = 0;
        EXPECT_TRUE(
            throws<InvalidPointer>([&] { let_sides_differ(&local); }, {"let_sides_differ", "no live block"}));
      },
      {.sides_may_differ = " SCRATCH ,, work*,a[1] "});
}

}  // namespace
}  // namespace twinmem::test
