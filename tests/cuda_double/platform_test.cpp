#include <algorithm>
#include <cstdlib>
#include <thread>

#include <twinmem/interop.hpp>

#include "machine.hpp"

#include "front/runtime.hpp"
#include "support/support.hpp"

namespace twinmem::test {
namespace {

using cuda_double::machine;
using cuda_double::platform;

TEST(StartUp, AutoFallsBackToCpuOnlyWithoutADeviceOrADriver) {
  for (const cudaError_t status : {cudaErrorNoDevice, cudaErrorInsufficientDriver}) {
    in_fresh_process([=] {
      platform() = {.start_up = status, .driver_version = 0};
      EXPECT_TRUE(throws<Error>([] { manager(); }, {"there is no"}));
      unsetenv("TWINMEM_BACKEND");
      EXPECT_EQ(manager().backend(), "cpu");
    });
  }
}

TEST(StartUp, AnyOtherFailureIsAnError) {
  in_fresh_process([] {
    unsetenv("TWINMEM_BACKEND");
    platform() = {.start_up = cudaErrorUnknown};
    EXPECT_TRUE(throws<Error>([] { manager(); }, {"cudaGetDeviceCount"}));
    platform() = {.start_up = cudaErrorInsufficientDriver, .driver_version = 11080};
    EXPECT_TRUE(throws<Error>([] { manager(); }, {"supports CUDA 11.8"}));
  });
}

TEST(Profilers, GetRangesWithTheLabels) {
  with_config({.trace = "/dev/null"}, [] {
    Array<int>(10, {.label = "u %s\n"}).to_device();
    EXPECT_EQ(machine().ranges,
              (std::vector<std::string>{"allocate u %s\n", "to_device u %s\n", "release u %s\n"}));
    EXPECT_EQ(machine().open_ranges, 0);
  });
}

TEST(OtherLibraries, MustBeOnTheCurrentDevice) {
  EXPECT_TRUE(
      throws<Error>([] { detail::require_backend_for("Kokkos", 1); }, {"Kokkos is on device 1", "is 0"}));
  EXPECT_TRUE(throws<Error>([] { detail::require_backend_for("Kokkos", {}); },
                            {"on the host", "TWINMEM_BACKEND=cpu"}));
  EXPECT_NO_THROW(detail::require_backend_for("Kokkos", 0));
}

TEST(ManagedMemory, TakesAdviceWhereThePlatformAllowsUntilItsBlockEnds) {
  for (const bool concurrent : {true, false}) {
    in_fresh_process([=] {
      platform().concurrent_managed_access = concurrent;
      Array<int> array(10, {.kind = AllocKind::Unified});
      advise(array, Advice::PreferHost);
      advise(array, Advice::ReadMostly);
      advise(array, Advice::AccessedByDevice, 1);
      const decltype(machine().advice) expected = {{cudaMemAdviseSetPreferredLocation, -1},
                                                   {cudaMemAdviseSetReadMostly, 0},
                                                   {cudaMemAdviseSetAccessedBy, 1}};
      EXPECT_TRUE(concurrent ? machine().advice == expected : machine().advice.empty());
      array.reset();
      EXPECT_TRUE(machine().advice.empty());
    });
  }
}

TEST(ManagedMemory, IsPrefetchedOnlyWhereThePlatformAllows) {
  for (const bool concurrent : {true, false}) {
    in_fresh_process([=] {
      platform().concurrent_managed_access = concurrent;
      Array<int> array(10, {.kind = AllocKind::Unified});
      const OwnedStream stream;
      array.to_device(stream);
      array.prefetch(Side::Host);
      EXPECT_EQ(machine().prefetches, concurrent ? 2 : 0);
      EXPECT_EQ(cudaGetLastError(), cudaSuccess);

      bool unrelated_work_is_over = false;
      on_host(array, Access::Read);
      stream.enqueue([&] { unrelated_work_is_over = true; });
      on_host(array, Access::Write);
      EXPECT_EQ(unrelated_work_is_over, !concurrent)
          << "there, the host may not touch it while any kernel runs";
    });
  }
}

TEST(SystemMemory, IsRefusedWithTheReasonWhereAccessIsNotCoherent) {
  for (const bool by_faults : {false, true}) {
    in_fresh_process([=] {
      platform().pageable_access = by_faults;
      platform().host_page_tables = false;
      setenv("TWINMEM_KIND", " System ", 1);
      const std::string_view reason = by_faults ? "page faults" : "cannot reach";
      EXPECT_TRUE(throws<Error>([] { Array<int>(10, {.label = "u"}); }, {"'u'", "coherent", reason}));
      std::vector<int> own(10);
      EXPECT_TRUE(
          throws<Error>([&] { const Adoption held(own, {.kind = AllocKind::System}); }, {"adopt", reason}));
      EXPECT_EQ(manager().debug_count(), 0U);
    });
  }
}

TEST(PinnedMemory, ComesFromCudaHostAllocWhereRegisteringIsUnsupported) {
  for (const bool claimed : {false, true}) {
    in_fresh_process([=] {
      platform().host_register = false;
      platform().host_register_attribute = claimed;
      EXPECT_EQ(classify(Array<int>(10).data()), MemoryType::Pinned);
      manager().trim();
      EXPECT_EQ(cudaGetLastError(), cudaSuccess);
    });
  }
}

TEST(HostPageTables, MakePinnedMemoryComeFromCudaHostAlloc) {
  for (const bool used : {false, true}) {
    in_fresh_process([=] {
      platform().pageable_access = platform().host_page_tables = used;
      EXPECT_EQ(classify(Array<int>(10).data()), MemoryType::Pinned);
      EXPECT_EQ(machine().registrations == 0, used);
      manager().trim();
      EXPECT_EQ(cudaGetLastError(), cudaSuccess);

      Bytes own(mib, 7);
      const Adoption held(own);
      to_device(own.data(), mib);
      EXPECT_EQ(peek(device_ptr(own.data()), mib), own) << "a program's own array can still be adopted";
    });
  }
}

TEST(HostPageTables, LeavePageableCopiesToTheDriver) {
  for (const bool used : {false, true}) {
    in_fresh_process([=] {
      platform().pageable_access = platform().host_page_tables = used;
      setenv("TWINMEM_COPY_THREADS", "4", 1);
      constexpr std::size_t bytes = 32 * mib;
      Array<std::uint8_t> array(bytes, {.kind = AllocKind::HostAligned});
      std::ranges::fill(array, 5);
      array.to_device();
      std::ranges::fill(array, 0);
      to_host({region(array.data(), mib), region(&array[bytes - mib], mib)});
      EXPECT_EQ(machine().pageable_bytes_copied, used ? bytes + (2 * mib) : 0);
      EXPECT_EQ((Bytes{array[0], array[mib], array[bytes - 1]}), (Bytes{5, 0, 5}));
    });
  }
}

TEST(Drivers, OfEveryVersionTellAStreamsDevice) {
  for (const int version : {12000, 12050, 12080, 13000}) {
    in_fresh_process([=] {
      platform().driver_version = version;
      set_device(1);
      const OwnedStream on_second;
      Array<std::uint8_t> array(10);
      set_device(0);
      const LateWork earlier(on_second);
      fill(array.device_data(), 10, 4, on_second.native());
      EXPECT_FALSE(earlier.over()) << "the fill was taken for another device's, and waited";
      EXPECT_EQ(peek(array.device_data(), 10), Bytes(10, 4));
      EXPECT_EQ(current_device(), 0);
    });
  }
}

TEST(Drivers, WhoseFreeDoesNotWaitStillWaitForTheDevice) {
  in_fresh_process([] {
    platform().free_waits = false;
    const OwnedStream stream;
    const LateWork work(stream);
    Stream().wait();
    EXPECT_TRUE(work.over());
  });
}

TEST(Waits, ForAFullDeviceInvalidateNoCapture) {
  in_fresh_process([] {
    const OwnedStream stream, captured;
    std::size_t free_bytes = 0, total_bytes = 0;
    void* everything = nullptr;
    ASSERT_EQ(cudaMemGetInfo(&free_bytes, &total_bytes), cudaSuccess);
    ASSERT_EQ(cudaMalloc(&everything, free_bytes), cudaSuccess);
    const LateWork work(stream);
    ASSERT_EQ(cudaStreamBeginCapture(captured.native(), cudaStreamCaptureModeGlobal), cudaSuccess);
    Stream().wait();
    EXPECT_TRUE(work.over());
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamEndCapture(captured.native(), &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  });
}

TEST(Drivers, ThatListAGraphsNodesInAnotherOrderCannotShareItsMemory) {
  in_fresh_process([] {
    platform().lists_nodes_backwards = true;
    const OwnedStream stream;
    const auto work = [&] {
      for (int i = 0; i < 2; ++i) {
        Array<std::uint8_t> block(16 * mib, {.kind = AllocKind::Device});
        device_set(block.data(), 1, 1, stream);
      }
    };
    EXPECT_TRUE(throws<Error>([&] { Graph(stream, work); }, {"order of their capture", "outside the graph"}));
  });
}

TEST(Drivers, ThatLackAFunctionAreAnErrorThatNamesIt) {
  in_fresh_process([] {
    platform().missing_function = "cuStreamGetCtx";
    EXPECT_TRUE(throws<Error>([] { manager(); }, {"has no cuStreamGetCtx"}));
  });
}

TEST(TwoDevices, AThreadThatChoseNoneNeverTouchesTheFirst) {
  in_fresh_process([] {
    platform().taken_device = 0;
    set_device(1);
    const OwnedStream stream;
    Array<std::uint8_t> array(mib);
    std::thread([&] {
      const Array<std::uint8_t> other(10, {.device = 1});
      fill(array.device_data(), mib, 4, stream.native());
      array.to_host();
      EXPECT_EQ(array[0], 4);
      array.reset();
      manager().trim();
      EXPECT_FALSE(cuda_double::current_context());
    }).join();
  });
}

TEST(TwoDevices, AThreadThatChoseNoneGetsTheDefault) {
  in_fresh_process([] {
    platform().taken_device = 0;
    detail::runtime().backend->devices().set_default(1);
    std::thread([] {
      EXPECT_EQ(manager().find(Array<int>(1).data()).value_or(Block{}).device_id, 1);
      EXPECT_EQ(cuda_double::current_context(), 1) << "its own kernels run there too";
    }).join();
  });
}

TEST(StickyError, IsNotTakenForOutOfMemory) {
  in_fresh_process([] {
    Array<int> array(10);
    machine().sticky = cudaErrorIllegalAddress;
    EXPECT_TRUE(throws<Error>([] { Array<char>(64 * mib, {.device = 0}); }, {"cudaErrorIllegalAddress"}));
    EXPECT_TRUE(throws<Error>([&] { array.to_host(); }, {"cudaErrorIllegalAddress"}));
    array.reset();
    EXPECT_EQ(manager().debug_count(), 0U);
  });
}

TEST(TwoDevices, ABlockIsHandledOnItsOwnDeviceAndTheCallersIsRestored) {
  manager().trim();
  const OwnedStream on_first;
  Array<std::uint8_t> array(mib);
  stall(on_first);
  device_set(array.device_data(), mib, 3, on_first);
  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  Array<std::uint8_t> other(mib, {.alignment = 4096});
  EXPECT_EQ(manager().find(array.data()).value_or(Block{}).device_id, 0);
  EXPECT_EQ(manager().find(other.device_data() + mib - 1).value_or(Block{}).device_id, 1);
  array.to_host();
  EXPECT_EQ(array[mib - 1], 3);
  fill(array.device_data(), 10, 4, on_first.native());
  fill(other.device_data(), 10, 5, on_first.native());
  to_host({region(array.data(), 5), region(&array[5], 5), region(other.data(), 5), region(&other[5], 5)},
          on_first);
  on_first.wait();
  EXPECT_EQ(array[9] + other[9], 9);
  array.reset(on_first.native());
  other.reset();
  manager().trim();
  EXPECT_EQ(manager().stats().reserved_bytes, 0U);
  EXPECT_EQ(current_device(), 1);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  set_device(0);
}

TEST(Batches, UseTheBatchCallForLargePiecesWhereThereIsOne) {
  const Array<char> first(2 * mib);
  const Array<char> second(2 * mib);
  const int before = machine().batches;
  to_device({region(first.data(), mib), region(&first[mib], mib), region(second.data(), mib),
             region(&second[mib], mib)});
  EXPECT_EQ(machine().batches - before, CUDART_VERSION >= 13000 ? 1 : 0);
}

}  // namespace
}  // namespace twinmem::test
