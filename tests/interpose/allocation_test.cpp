// A program cannot tell that its allocations are served, except by their speed and their buffer ids.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <random>
#include <thread>

#include "driver_program.hpp"

namespace twinmem::test {
namespace {

constexpr std::array both_sides = {Side::Device, Side::Host};

TEST_F(Intercepted, ALoopSoonReusesItsMemoryAndFindsZeros) {
  for (const Side side : both_sides) {
    for (const std::size_t bytes : {std::size_t{4096}, 2 * mib, (3 * mib) + 1, 33 * mib}) {
      warm_up(bytes, side);
      EXPECT_EQ(next_is_reused(bytes, side), !runs_without_twinmem()) << bytes;
      for (int round = 0; round < 3; ++round) {
        const CUdeviceptr memory = allocate(bytes, side);
        EXPECT_TRUE(read(memory, bytes) == Bytes(bytes)) << bytes;
        // The fill is still queued at the free.
        CUstream stream = new_stream();
        enqueue_after_delay(stream, [] {});
        EXPECT_CU(cu().fill(memory, 9, bytes, stream));
        EXPECT_CU(free(memory, side));
      }
    }
  }
}

TEST_F(Intercepted, AStepWithSeveralTemporariesStopsCallingTheDriver) {
  std::uint64_t newest = 0;
  for (int step = 0; step < 10; ++step) {
    const std::array temporaries = {allocate(100), allocate(5000), allocate(5000), allocate(2 * mib),
                                    allocate(2 * mib)};
    for (const CUdeviceptr memory : temporaries) {
      if (step < 4) newest = std::max(newest, buffer_id(memory));
      EXPECT_EQ(buffer_id(memory) <= newest, step < 4 || !runs_without_twinmem());
      EXPECT_CU(free(memory));
    }
  }
}

// The driver gives zeros only from a new mapping, which it would make for each of these steps.
TEST_F(Intercepted, TheCacheKeepsNoMappingAliveThatHoldsOldData) {
  std::mt19937 random(1);
  for (int step = 0; step < 150; ++step) {
    std::vector<std::pair<CUdeviceptr, std::size_t>> live(1 + (random() % 3));
    for (auto& [memory, bytes] : live) {
      bytes = random() % 2 == 0   ? 4096
              : random() % 8 == 0 ? mib + 1 + (random() % 4096)
                                  : 1 + (random() % 20000);
      memory = allocate(bytes);
      ASSERT_TRUE(read(memory, bytes) == Bytes(bytes)) << "step " << step;
    }
    for (const auto& [memory, bytes] : live) {
      CUipcMemHandle handle = {};
      if (random() % 16 == 0) {
        EXPECT_CU(cu().ipc_handle(&handle, memory));
      }
      EXPECT_CU(cu().fill(memory, 9, bytes, nullptr));
      EXPECT_CU(free(memory));
    }
  }
}

TEST_F(Intercepted, EvictedMemoryIsZeroWhereALaterAllocationKeepsItsMappingAlive) {
  warm_up(256 * 1024);
  allocate(1000);
  // With a second context, the next free empties the cache.
  CUcontext own = nullptr;
  EXPECT_CU(cu().create_context(&own, 0, 0));
  EXPECT_CU(cu().set_context(primary()));
  EXPECT_CU(free(allocate(4 * mib)));
  EXPECT_TRUE(read(allocate(900 * 1024), 900 * 1024) == Bytes(900 * 1024));
  EXPECT_CU(cu().destroy_context(own));
}

TEST_F(Intercepted, SmallAllocationsBesideALongLivedOneAreLeftToTheDriver) {
  allocate(100);
  for (int round = 0; round < 20; ++round) warm_up(100);
  for (int round = 0; round < 2; ++round) next_is_reused(100);
  EXPECT_FALSE(next_is_reused(100));
}

TEST_F(Intercepted, AFreeWaitsForEveryStreamAndAnAllocationForNone) {
  for (const Side side : both_sides) {
    warm_up(2 * mib, side);
    const auto is_done = std::make_shared<std::atomic<bool>>(false);
    enqueue_after_delay(new_stream(), [=] { *is_done = true; });
    const CUdeviceptr memory = allocate(2 * mib, side);
    EXPECT_FALSE(on_double() && *is_done);
    EXPECT_CU(free(memory, side));
    EXPECT_TRUE(*is_done);
  }
}

TEST_F(Intercepted, TheDriverDescribesWhatTheProgramAskedFor) {
  for (const std::size_t bytes : {1000U, 1000U, 1000U, 1000U, 999U, 1001U, 1000U}) {
    const CUdeviceptr memory = allocate(bytes);
    CUdeviceptr start = 0;
    std::size_t size = 0;
    CUcontext context = nullptr;
    EXPECT_CU(cu().address_range(&start, &size, memory + 500));
    EXPECT_EQ(std::pair(start, size), std::pair(memory, bytes));
    EXPECT_CU(cu().attribute(static_cast<void*>(&context), CU_POINTER_ATTRIBUTE_CONTEXT, memory));
    EXPECT_EQ(context, primary());
    EXPECT_EQ(cu().upload(memory, Bytes(bytes + 1).data(), bytes + 1), CUDA_ERROR_INVALID_VALUE);
    EXPECT_CU(free(memory));
  }
  for (unsigned round = 0; round < 12; ++round) {
    CUdeviceptr memory = 0;
    std::size_t pitch = 0;
    EXPECT_CU(
        cu().allocate_pitched(&memory, &pitch, round % 2 == 0 ? 1000 : 10, round % 2 == 0 ? 10 : 1000, 4));
    EXPECT_EQ(pitch, round % 2 == 0 ? 1024U : 512U);
    EXPECT_CU(free(memory));

    const unsigned wanted = round % 2 == 0 ? CU_MEMHOSTALLOC_WRITECOMBINED : CU_MEMHOSTALLOC_PORTABLE;
    unsigned flags = 0;
    EXPECT_CU(cu().allocate_pinned(&memory, 100, wanted));
    EXPECT_CU(cu().pinned_flags(&flags, memory));
    EXPECT_EQ(flags & ~unsigned{CU_MEMHOSTALLOC_DEVICEMAP}, wanted);
    EXPECT_CU(free(memory, Side::Host));
  }
}

TEST_F(Intercepted, TheDriverKnowsNothingOfFreedMemory) {
  for (const Side side : both_sides) {
    const CUdeviceptr freed = warm_up(2 * mib, side);
    CUdeviceptr start = 0;
    std::size_t bytes = 0;
    unsigned flags = 0;
    CUipcMemHandle handle = {};
    EXPECT_EQ(buffer_id(freed + 100), 0U);
    EXPECT_EQ(cu().address_range(&start, &bytes, freed), CUDA_ERROR_NOT_FOUND);
    EXPECT_EQ(cu().pinned_flags(&flags, freed), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(cu().ipc_handle(&handle, freed), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(free(freed, side), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(cu().free_async(freed, nullptr), CUDA_ERROR_INVALID_VALUE);

    constexpr std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_HOST_POINTER};
    int type = 1;
    CUdeviceptr host_pointer = 0;
    std::array<void*, 2> values = {&type, &host_pointer};
    EXPECT_CU(cu().attributes(2, attributes.data(), values.data(), freed));
    EXPECT_EQ(type, 0);
    EXPECT_EQ(host_pointer, freed);
  }
}

TEST_F(Intercepted, MistakesGiveTheDriversErrorsAndLoseNothing) {
  warm_up(2 * mib);
  CUdeviceptr memory = 0;
  EXPECT_EQ(cu().allocate(nullptr, 2 * mib), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cu().allocate(&memory, 0), CUDA_ERROR_INVALID_VALUE);
  memory = allocate(2 * mib);
  EXPECT_EQ(free(memory + 512), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(free(memory, Side::Host), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU(free(memory));
  EXPECT_CU(free(0));
  std::jthread([&] { EXPECT_EQ(cu().allocate(&memory, 2 * mib), CUDA_ERROR_INVALID_CONTEXT); }).join();
  EXPECT_EQ(cu().allocate(&memory, 64 * mib * mib), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(Intercepted, AnExportedOrChangedAllocationGoesBackToTheDriver) {
  const int on = 1;
  for (const bool exports : {true, false}) {
    warm_up(2 * mib);
    const CUdeviceptr memory = allocate(2 * mib);
    const std::uint64_t id = buffer_id(memory);
    CUipcMemHandle handle = {};
    EXPECT_CU(exports ? cu().ipc_handle(&handle, memory)
                      : cu().set_attribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, memory));
    EXPECT_CU(free(memory));
    warm_up(2 * mib);
    for (int each = 0; each < 4; ++each) EXPECT_NE(buffer_id(allocate(2 * mib)), id);
  }
}

TEST_F(Intercepted, AFreeOnAStreamDoesNotWaitAndTakesEitherKindOfMemory) {
  warm_up(2 * mib);
  CUstream stream = new_stream();
  const CUdeviceptr memory = allocate(2 * mib);
  const auto is_done = std::make_shared<std::atomic<bool>>(false);
  enqueue_after_delay(stream, [=] { *is_done = true; });
  EXPECT_CU(cu().free_async(memory, stream));
  EXPECT_FALSE(on_double() && *is_done);
  const CUdeviceptr next = allocate(2 * mib);
  EXPECT_TRUE(next != memory || *is_done);
  CUdeviceptr from_pool = 0;
  EXPECT_CU(cu().allocate_async(&from_pool, 2 * mib, stream));
  EXPECT_CU(cu().synchronize(stream));
  EXPECT_CU(free(from_pool));
}

TEST_F(Intercepted, CapturesKeepTheirRules) {
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  CUdeviceptr refused = 0;
  for (const bool frees : {false, true}) {
    warm_up(2 * mib);
    const CUdeviceptr memory = frees ? allocate(2 * mib) : 0;
    EXPECT_CU(cu().begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_EQ(frees ? free(memory) : cu().allocate(&refused, 2 * mib), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EXPECT_EQ(cu().end_capture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_CU(free(memory));
  }
  EXPECT_CU(cu().begin_capture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  warm_up(33 * mib);
  EXPECT_EQ(next_is_reused(2 * mib), !runs_without_twinmem());
  EXPECT_CU(cu().end_capture(stream, &graph));

  EXPECT_CU(cu().begin_capture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  std::jthread([&] {
    EXPECT_CU(cu().set_context(primary()));
    warm_up(3 * mib);
    EXPECT_EQ(next_is_reused(3 * mib), !runs_without_twinmem());
  }).join();
  EXPECT_CU(cu().end_capture(stream, &graph));
}

TEST_F(Intercepted, AResetEndsCachedMemoryAndCachingResumes) {
  for (const Side side : both_sides) {
    warm_up(2 * mib, side);
    const CUdeviceptr live = allocate(2 * mib, side);
    EXPECT_CU(cu().reset_primary(0));
    SetUp();
    EXPECT_EQ(free(live, side), CUDA_ERROR_INVALID_VALUE);
    EXPECT_FALSE(next_is_reused(2 * mib, side));
    warm_up(2 * mib, side);
    EXPECT_EQ(next_is_reused(2 * mib, side), !runs_without_twinmem());
  }
}

TEST_F(Intercepted, AContextOfTheProgramsOwnIsServed) {
  EXPECT_CU(cu().reset_primary(0));
  for (int round = 0; round < 2; ++round) {
    CUcontext own = nullptr;
    CUcontext owner = nullptr;
    EXPECT_CU(cu().create_context(&own, 0, 0));
    warm_up(2 * mib);
    EXPECT_EQ(next_is_reused(2 * mib), !runs_without_twinmem());
    const CUdeviceptr memory = allocate(2 * mib);
    EXPECT_CU(cu().attribute(static_cast<void*>(&owner), CU_POINTER_ATTRIBUTE_CONTEXT, memory));
    EXPECT_EQ(owner, own);
    EXPECT_CU(cu().destroy_context(own));
    EXPECT_EQ(buffer_id(memory), 0U);
  }
}

TEST_F(Intercepted, WithSeveralContextsTheDriverGetsEveryFree) {
  warm_up(2 * mib);
  CUcontext own = nullptr;
  EXPECT_CU(cu().create_context(&own, 0, on_double() ? 1 : 0));
  for (CUcontext context : {own, primary()}) {
    EXPECT_CU(cu().set_context(context));
    warm_up(2 * mib);
    EXPECT_FALSE(next_is_reused(2 * mib));
  }
  EXPECT_CU(cu().destroy_context(own));
  warm_up(2 * mib);
  EXPECT_EQ(next_is_reused(2 * mib), !runs_without_twinmem());
}

TEST_F(Intercepted, ThreadsAllocateAndFreeTogether) {
  std::vector<std::jthread> threads;
  for (std::uint8_t value = 1; value <= 4; ++value) {
    threads.emplace_back([=, this] {
      EXPECT_CU(cu().set_context(primary()));
      CUstream stream = new_stream();
      for (int round = 0; round < 30; ++round) {
        const Side side = round % 3 == 0 ? Side::Host : Side::Device;
        const CUdeviceptr memory = allocate(2 * mib, side);
        EXPECT_EQ(read(memory, 100), Bytes(100));
        EXPECT_CU(cu().fill(memory, value, 100, stream));
        EXPECT_CU(cu().synchronize(stream));
        EXPECT_EQ(read(memory, 100), Bytes(100, value));
        EXPECT_CU(free(memory, side));
      }
    });
  }
}

// A stream may be waiting for something that the thread does only after these calls.
TEST_F(InterceptedOnDouble, CallsThatDoNotWaitInTheDriverDoNotWait) {
  warm_up(100);
  const CUdeviceptr small = allocate(100);
  const auto is_done = std::make_shared<std::atomic<bool>>(false);
  enqueue_after_delay(new_stream(), [=] { *is_done = true; });
  CUcontext second = nullptr;
  EXPECT_CU(cu().free_async(small, new_stream()));
  allocate(100 * mib);
  free_bytes();
  EXPECT_CU(cu().retain_primary(&second, 1));
  EXPECT_CU(cu().set_context(second));
  EXPECT_CU(free(allocate(2 * mib)));
  EXPECT_FALSE(*is_done);
  EXPECT_CU(cu().release_primary(1));
}

TEST_F(InterceptedOnDouble, ThreadsThatRunOutTogetherAllGetTheCachedMemory) {
  for (int round = 0; round < 50; ++round) {
    const std::size_t half = free_bytes() / 2;
    for (const std::size_t bytes : {2 * mib, 4 * mib, 6 * mib}) warm_up(bytes);
    std::array<CUdeviceptr, 2> halves = {};
    const auto take = [&](CUdeviceptr* memory) {
      EXPECT_CU(cu().set_context(primary()));
      EXPECT_CU(cu().allocate_async(memory, half, nullptr));
    };
    {
      const std::array threads = {std::jthread(take, &halves.front()), std::jthread(take, &halves.back())};
    }
    for (const CUdeviceptr memory : halves) EXPECT_CU(free(memory));
  }
}

TEST_F(InterceptedOnDouble, FreeMemoryIsWhatItWouldBeAndCanAllBeTaken) {
  const std::size_t room = free_bytes();
  for (const bool on_stream : {false, true}) {
    for (const std::size_t bytes : {std::size_t{100}, 3 * mib, 40 * mib}) warm_up(bytes);
    EXPECT_EQ(free_bytes(), room);
    CUdeviceptr all = 0;
    EXPECT_CU(on_stream ? cu().allocate_async(&all, room, nullptr) : cu().allocate(&all, room));
    EXPECT_EQ(free_bytes(), 0U);
    EXPECT_CU(free(all));
  }
}

TEST_F(InterceptedOnDouble, NothingIsCachedOnADeviceThatIsNearlyFull) {
  warm_up(40 * mib);
  allocate(free_bytes() - (100 * mib));
  EXPECT_FALSE(next_is_reused(40 * mib));
  EXPECT_FALSE(next_is_reused(40 * mib));
}

TEST_F(InterceptedOnDouble, TheCacheDropsItsOldestAllocationsBeyondItsShareOfTheDevice) {
  for (const std::size_t bytes : {40 * mib, 41 * mib, 100 * mib}) warm_up(bytes);
  EXPECT_EQ(next_is_reused(41 * mib), !runs_without_twinmem());
  EXPECT_FALSE(next_is_reused(40 * mib));
  EXPECT_FALSE(next_is_reused(100 * mib));
}

TEST_F(InterceptedOnDouble, AFailedContextFailsEveryCall) {
  warm_up(40 * mib);
  warm_up(2 * mib);
  CUdeviceptr memory = allocate(2 * mib);
  reinterpret_cast<void (*)()>(dlsym(driver_library(), "fail_current_context"))();
  EXPECT_EQ(free(memory), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(cu().allocate(&memory, 40 * mib), CUDA_ERROR_LAUNCH_FAILED);
}

TEST_F(InterceptedOnDouble, NothingIsCachedIfASmallFreeDoesNotWait) {
  setenv("TEST_FREE_DOES_NOT_WAIT", "1", 1);
  warm_up(2 * mib);
  EXPECT_FALSE(next_is_reused(2 * mib));
  unsetenv("TEST_FREE_DOES_NOT_WAIT");
}

TEST_F(InterceptedOnDouble, AnUnseenFreeDoesNotMakeTheCacheTakeAnothersMemory) {
  warm_up(40 * mib);
  const CUdeviceptr memory = allocate(40 * mib);
  // twinmem replaces only `dlsym`, so the C library's own gives the driver's functions.
  auto* const libc_dlsym =
      reinterpret_cast<decltype(&dlsym)>(dlsym(dlopen("libdl.so.2", RTLD_LAZY), "dlsym"));
  EXPECT_CU(
      reinterpret_cast<CUresult (*)(CUdeviceptr)>(libc_dlsym(driver_library(), "cuMemFree_v2"))(memory));
  CUdeviceptr other = 0;
  EXPECT_CU(cu().allocate_async(&other, (40 * mib) - 1, nullptr));
  EXPECT_CU(free(other));
  EXPECT_FALSE(next_is_reused(40 * mib));
}

TEST_F(InterceptedOnDouble, AChildOfForkStartsWithAnEmptyCache) {
  warm_up(2 * mib);
  const pid_t child = fork();
  if (child == 0) _exit(next_is_reused(2 * mib) ? 1 : 0);
  int status = 1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace twinmem::test
