// Present blocks, against a double of OpenACC. It runs with two devices, and a budget of 64 MiB on each.
#include <openacc.h>

#include <thread>

#include <twinmem/directives.hpp>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

TEST(Presence, NeedsNoSecondAllocationAndNoCopy) {
  Array<std::uint8_t> u(mib);
  const Stats before = manager().stats();
  make_present(u.data() + 9, openacc());
  EXPECT_EQ(acc_deviceptr(u.data() + mib - 1), manager().device_ptr(u.data() + mib - 1));
  EXPECT_EQ(manager().stats().live_bytes, before.live_bytes);
  EXPECT_EQ(manager().stats().bytes_to_device, before.bytes_to_device);
}

TEST(Presence, EndsBeforeTheAddressIsReused) {
  const OwnedStream stream;
  for (const AllocKind kind : {AllocKind::HostPinned, AllocKind::HostAligned, AllocKind::Mapped}) {
    auto* const first =
        manager().allocate<double>(64, {.kind = kind, .stream = stream, .present = openacc()});
    EXPECT_TRUE(acc_is_present(first, 512));
    manager().release(first, stream);
    const Array<double> second(64, {.kind = kind, .stream = stream});
    EXPECT_FALSE(acc_is_present(first, 1));
  }
}

TEST(Presence, IsAnOptionOfEveryOwner) {
  double* in_scope = nullptr;
  {
    Scope scope;
    in_scope = scope.allocate<double>(8, {.present = openacc()});
    MemoryResource resource({.present = openacc()});
    std::pmr::vector<double> vector(8, &resource);
    EXPECT_TRUE(acc_is_present(in_scope, 64) && acc_is_present(vector.data(), 64));
    EXPECT_EQ(manager().allocate<double>(0, {.present = openacc()}), nullptr);
  }
  EXPECT_FALSE(acc_is_present(in_scope, 1));
}

TEST(Presence, RestoresAnEvictableMirrorAndKeepsIt) {
  const auto crowd_out = [] {
    for (int i = 0; i < 2; ++i) {
      Array<std::uint8_t> other(40 * mib, {.mirror = Mirror::Evictable});
      const auto access = on_device(other, Access::Write);
    }
  };
  Array<std::uint8_t> u(40 * mib, {.mirror = Mirror::Evictable});
  on_host(u, Access::Write)[3] = 7;
  crowd_out();
  make_present(u.data(), openacc());
  EXPECT_EQ(peek(static_cast<std::uint8_t*>(acc_deviceptr(u.data() + 3)), 1), Bytes{7});
  EXPECT_TRUE(throws<OutOfMemory>(crowd_out));
  u = {};
  crowd_out();
}

TEST(Presence, PairsAnArrayThatTheRuntimeHasMapped) {
  Bytes own = pattern(100);
  auto* const mirror = static_cast<std::uint8_t*>(acc_create(own.data(), 60));
  EXPECT_TRUE(throws<Error>([&] { const Adoption pair(own, {.present = openacc()}); }, {"a part of it"}));
  {
    const Adoption pair(own.data(), 60, {.present = openacc()});
    manager().to_device(own.data(), 60);
    EXPECT_EQ(peek(mirror, 60), host_bytes(own.data(), 60));
  }
  EXPECT_EQ(acc_deviceptr(own.data()), mirror);
  {
    const Adoption with_another_mirror(own, {.label = "own"});
    EXPECT_TRUE(throws<Error>([&] { make_present(own.data(), openacc()); }, {"'own'", "other memory"}));
  }
  acc_delete(own.data(), 60);
}

TEST(Presence, IsRefusedIfTheInteriorIsMapped) {
  Array<double> u(100);
  acc_create(u.data() + 1, 98 * sizeof(double));
  EXPECT_TRUE(throws<Error>([&] { make_present(u.data(), openacc()); }, {"other memory"}));
  acc_delete(u.data() + 1, 98 * sizeof(double));
}

TEST(Presence, IsRefusedWithNothingLeftBehind) {
  const std::size_t blocks = manager().debug_count();
  const auto allocating = [](AllocOptions options) {
    options.present = openacc();
    return [options] { const Array<double> u(8, options); };
  };
  EXPECT_TRUE(throws<InvalidPointer>(allocating({.kind = AllocKind::HostOnly}), {"only one side"}));
  EXPECT_TRUE(throws<Error>(allocating({.device = 1}), {"run on device 0", "mirror is on device 1"}));
  EXPECT_TRUE(throws<Error>([] { openmp(); }, {"no OpenMP runtime"}));
  const OwnedStream stream;
  EXPECT_TRUE(throws<Error>([&] { Graph(stream, allocating({.stream = stream})); }));
  EXPECT_EQ(manager().debug_count(), blocks);
}

TEST(Presence, EndsOnAThreadThatHasAnotherDeviceOrNone) {
  for (const int device : {0, 1}) {
    acc_set_device_num(device, acc_device_nvidia);
    auto* const u = manager().allocate<double>(8, {.device = device, .present = openacc()});
    std::jthread([&] {
      manager().release(u);
      EXPECT_EQ(acc_get_device_num(acc_device_nvidia), 0);
    }).join();
    EXPECT_FALSE(acc_is_present(u, 1));
  }
  acc_set_device_num(0, acc_device_nvidia);
}

TEST(Presence, ComesAndGoesOnManyThreads) {
  Array<double> shared(8);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      make_present(shared.data(), openacc());
      for (int i = 0; i < 100; ++i) {
        Array<double> u(8, {.present = openacc()});
        EXPECT_EQ(acc_deviceptr(u.data()), manager().device_ptr(u.data()));
      }
    });
  }
}

TEST(Presence, MakesAQueueAStreamBeforeItsFirstUse) {
  std::jthread([] {
    const Stream stream = openacc_stream(3);
    EXPECT_NE(stream.native(), nullptr);
    EXPECT_EQ(stream.native(), acc_get_cuda_stream(3));
    const Stream bare = openacc_stream(acc_async_noval);
    EXPECT_NE(bare.native(), nullptr);
    EXPECT_NE(bare.native(), stream.native());
    EXPECT_EQ(bare.native(), acc_get_cuda_stream(acc_async_noval));
    EXPECT_EQ(openacc_stream(acc_async_sync).native(), nullptr);
  }).join();
  EXPECT_TRUE(throws<Error>([] { openacc_stream(-7); }, {"-7 is not a queue"}));
}

}  // namespace
}  // namespace twinmem::test
