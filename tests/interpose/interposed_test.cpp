// A CUDA program whose calls are intercepted. It asks twinmem only to see what became of them.
#include <cuda_runtime_api.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <iterator>
#include <thread>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

#ifdef TEST_ON_DOUBLE
constexpr bool on_double = true;
#else
constexpr bool on_double = false;
#endif

std::uint8_t* device_memory(std::size_t bytes) {
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, bytes), cudaSuccess);
  return static_cast<std::uint8_t*>(memory);
}

bool pooled(const void* memory) { return manager().find(memory).has_value(); }

std::size_t free_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  EXPECT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
  return free;
}

class Interposed : public testing::Test {
 protected:
  void TearDown() override {
    if (stream_ == nullptr) return;
    EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
  }

  cudaStream_t stream() {
    if (stream_ == nullptr) {
      EXPECT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);
    }
    return stream_;
  }

  /// Runs on the stream, well after the host has gone on.
  void later(std::function<void()> work) {
    work_ = std::move(work);
    const auto run = [](void* function) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      (*static_cast<std::function<void()>*>(function))();
    };
    ASSERT_EQ(cudaLaunchHostFunc(stream(), run, &work_), cudaSuccess);
  }

 private:
  cudaStream_t stream_ = nullptr;
  std::function<void()> work_;
};

TEST_F(Interposed, ALoopOfAllocationsSoonLeavesTheDriverAlone) {
  std::size_t driver_calls = 0;
  for (int step = 0; step < 10; ++step) {
    if (step == 1) driver_calls = manager().stats().upstream_allocations;
    void* pinned = nullptr;
    void* pitched = nullptr;
    std::size_t pitch = 0;
    ASSERT_EQ(cudaMallocHost(&pinned, 5000), cudaSuccess);
    ASSERT_EQ(cudaMallocPitch(&pitched, &pitch, 1000, 10), cudaSuccess);
    EXPECT_EQ(pitch, 1024U);
    EXPECT_EQ(classify(pinned), MemoryType::Pinned);
    EXPECT_TRUE(pooled(pinned));
    for (void* const memory :
         std::array<void*, 4>{device_memory(1), device_memory(700), device_memory(2 * mib), pitched}) {
      EXPECT_TRUE(pooled(memory));
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory) % 512, 0U);
      EXPECT_EQ(cudaFree(memory), cudaSuccess);
    }
    EXPECT_EQ(cudaFreeHost(pinned), cudaSuccess);
  }
  EXPECT_EQ(manager().stats().upstream_allocations, driver_calls);
  EXPECT_EQ(manager().debug_count(), 0U);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST_F(Interposed, FreeingWaitsForEveryStream) {
  void* pinned = nullptr;
  ASSERT_EQ(cudaHostAlloc(&pinned, 100, cudaHostAllocMapped), cudaSuccess);
  void* const memory = device_memory(100);
  std::atomic<int> done = 0;
  later([&] { ++done; });
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
  EXPECT_EQ(done, 1);
  later([&] { ++done; });
  EXPECT_EQ(cudaFreeHost(pinned), cudaSuccess);
  EXPECT_EQ(done, 2);
}

TEST_F(Interposed, MemoryFreedOnAStreamIsNotReusedAheadOfIt) {
  void* const memory = device_memory(20 * mib);
  std::atomic<bool> done = false;
  later([&] { done = true; });
  EXPECT_EQ(cudaFreeAsync(memory, stream()), cudaSuccess);
  EXPECT_FALSE(pooled(memory));
  void* const next = device_memory(20 * mib);
  EXPECT_TRUE(next != memory || done);
  EXPECT_EQ(cudaFree(next), cudaSuccess);
}

TEST_F(Interposed, MistakesGiveCudasErrorsAndFillItsSlot) {
  std::uint8_t* const memory = device_memory(20 * mib);
  const auto expect_refused = [](cudaError_t status) {
    EXPECT_EQ(status, cudaErrorInvalidValue);
    EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  };
  expect_refused(cudaMalloc(nullptr, 1));
  expect_refused(cudaFree(memory + 512));
  expect_refused(cudaFreeHost(memory));
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
  expect_refused(cudaFree(memory));
  EXPECT_EQ(device_memory(0), nullptr);
  EXPECT_EQ(cudaFree(nullptr), cudaSuccess);

  void* vast = nullptr;
  EXPECT_EQ(cudaMalloc(&vast, mib * mib * 64), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);

  EXPECT_EQ(cudaMalloc(nullptr, 1), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFree(device_memory(100)), cudaSuccess);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue) << "an earlier error stays until it is read";
}

TEST_F(Interposed, OtherMemoryPassesThrough) {
  void* memory = nullptr;
  ASSERT_EQ(cudaHostAlloc(&memory, 100, cudaHostAllocWriteCombined), cudaSuccess);
  EXPECT_FALSE(pooled(memory));
  EXPECT_EQ(cudaFreeHost(memory), cudaSuccess);
  EXPECT_EQ(cudaFree(PlainAllocator().allocate(Side::Device, 100)), cudaSuccess);
  if (!on_double) return;
  ASSERT_EQ(cudaMallocManaged(&memory, 100, cudaMemAttachGlobal), cudaSuccess);
  EXPECT_FALSE(pooled(memory));
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
}

TEST_F(Interposed, LargePageableCopiesFollowTheirStreamThroughThePipeline) {
  const std::string trace =
      testing::TempDir() + (on_double ? "double" : "gpu") + program_invocation_short_name + ".json";
  in_fresh_process([&] {
    setenv("TWINMEM_TRACE", trace.c_str(), 1);
    const Bytes expected = pattern(9 * mib);
    Bytes host(expected.size());
    std::uint8_t* const memory = device_memory(host.size() + 100);
    later([&] { std::ranges::copy(expected, host.begin()); });
    EXPECT_EQ(cudaMemcpyAsync(memory + 100, host.data(), host.size(), cudaMemcpyHostToDevice, stream()),
              cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(stream()), cudaSuccess);
    Bytes back(host.size());
    EXPECT_EQ(cudaMemcpy(back.data(), memory + 100, back.size(), cudaMemcpyDefault), cudaSuccess);
    EXPECT_TRUE(back == expected);
    EXPECT_EQ(cudaFree(memory), cudaSuccess);
    EXPECT_EQ(manager().debug_count(), 0U);
    finalize();
    std::ifstream file(trace);
    EXPECT_TRUE(mentions(std::string(std::istreambuf_iterator<char>(file), {}), {"to_device", "to_host"}));
  });
  std::remove(trace.c_str());  // NOLINT(cert-err33-c)
}

TEST_F(Interposed, CapturesHaveCudasRules) {
  in_fresh_process([&] {
    void* const earlier = device_memory(100);
    void* memory = nullptr;
    cudaGraph_t graph = nullptr;
    for (const bool freeing : {false, true}) {
      ASSERT_EQ(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal), cudaSuccess);
      EXPECT_EQ(freeing ? cudaFree(earlier) : cudaMalloc(&memory, 100), cudaErrorStreamCaptureUnsupported);
      EXPECT_EQ(cudaStreamEndCapture(stream(), &graph), cudaErrorStreamCaptureInvalidated);
      cudaGetLastError();
    }
    ASSERT_EQ(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeRelaxed), cudaSuccess);
    EXPECT_EQ(cudaFree(device_memory(100)), cudaSuccess);
    EXPECT_EQ(cudaFree(earlier), cudaSuccess);
    ASSERT_EQ(cudaStreamEndCapture(stream(), &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
    EXPECT_FALSE(pooled(earlier));
    EXPECT_TRUE(pooled(device_memory(100)));
  });
}

TEST_F(Interposed, AnIpcHandleIsGivenOnlyWhereItWouldOpenAtTheBlock) {
  in_fresh_process([] {
    const Warnings warnings;
    cudaIpcMemHandle_t handle = {};
    EXPECT_EQ(cudaIpcGetMemHandle(&handle, device_memory(20 * mib)), cudaSuccess);
    device_memory(100);
    EXPECT_EQ(cudaIpcGetMemHandle(&handle, device_memory(100)), cudaErrorInvalidValue);
    ASSERT_EQ(warnings.lines().size(), 1U);
    EXPECT_TRUE(mentions(warnings.lines()[0], {"TWINMEM_POOL=off"}));
  });
  in_fresh_process([] {
    setenv("TWINMEM_POOL", "off", 1);
    cudaIpcMemHandle_t handle = {};
    device_memory(100);
    EXPECT_EQ(cudaIpcGetMemHandle(&handle, device_memory(100)), cudaSuccess);
  });
}

TEST_F(Interposed, LittleIsKeptSpare) {
  manager().trim();
  const std::array blocks = {device_memory(200 * mib), device_memory(200 * mib), device_memory(200 * mib)};
  for (void* const block : blocks) EXPECT_EQ(cudaFree(block), cudaSuccess);
  EXPECT_EQ(manager().stats().reserved_bytes, 200 * mib);
}

TEST_F(Interposed, TheProgramMayStillInitialiseTwinmemAndAdoptItsMemory) {
  for (const bool own_settings : {false, true}) {
    in_fresh_process([=] {
      std::uint8_t* const before = device_memory(1000);
      EXPECT_NO_THROW(initialize(own_settings ? Config{.device_budget = 64 * mib} : Config{}));
      std::uint8_t* const after = device_memory(1000);
      std::uint8_t* const neighbour = device_memory(1000);
      for (std::uint8_t* const memory : {before, after}) {
        Bytes host = pattern(500);
        const Adoption pair(host.data(), memory + 256, host.size());
        to_device(host);
        EXPECT_EQ(host_ptr(memory + 300), &host[44]);
        EXPECT_EQ(peek(memory + 256, host.size()), host);
        EXPECT_TRUE(pooled(neighbour));
      }
      void* const beyond_budget = device_memory(100 * mib);
      EXPECT_EQ(pooled(beyond_budget), !own_settings);
      for (void* const memory : std::array<void*, 4>{before, after, neighbour, beyond_budget})
        EXPECT_EQ(cudaFree(memory), cudaSuccess);
      manager().trim();
      EXPECT_EQ(manager().stats().reserved_bytes, 0U);
    });
  }
}

TEST_F(Interposed, APoolMayTakeItsSlabsFromCudaMalloc) {
  struct FromCuda final : Allocator {
    void* allocate(Side /*side*/, std::size_t bytes) override { return device_memory(bytes); }
    void release(Side /*side*/, void* memory) noexcept override { EXPECT_EQ(cudaFree(memory), cudaSuccess); }
  };
  PoolAllocator pool({.upstream = std::make_shared<FromCuda>()});
  void* const block = pool.allocate(Side::Device, 100);
  EXPECT_TRUE(pooled(block));
  pool.release(Side::Device, block);
}

TEST_F(Interposed, ThreadsAllocateAndFreeTogether) {
  {
    std::vector<std::jthread> threads;
    for (std::uint8_t value = 0; value < 4; ++value) {
      threads.emplace_back([value] {
        for (int round = 0; round < 30; ++round) {
          std::uint8_t* const memory = device_memory(300);
          Bytes host(300, value);
          EXPECT_EQ(cudaMemcpy(memory, host.data(), host.size(), cudaMemcpyDefault), cudaSuccess);
          EXPECT_EQ(cudaMemcpy(host.data(), memory, host.size(), cudaMemcpyDefault), cudaSuccess);
          EXPECT_EQ(host, Bytes(300, value));
          EXPECT_EQ(cudaFree(memory), cudaSuccess);
        }
      });
    }
  }
  EXPECT_EQ(manager().debug_count(), 0U);
}

// These fill a device, reset it, or need it to themselves.
class InterposedAlone : public Interposed {
 protected:
  void SetUp() override {
    if (!on_double) GTEST_SKIP();
  }
};

TEST_F(InterposedAlone, SpareMemoryCountsAsFreeAndGoesToWhoeverRunsOut) {
  in_fresh_process([&] {
    EXPECT_EQ(cudaFree(device_memory(1)), cudaSuccess);
    const std::size_t room = free_bytes();
    EXPECT_EQ(cudaFree(device_memory(200 * mib)), cudaSuccess);
    EXPECT_GE(manager().stats().reserved_bytes, 200 * mib);
    EXPECT_EQ(free_bytes(), room);
    void* memory = nullptr;
    EXPECT_EQ(cudaMallocAsync(&memory, room - (10 * mib), stream()), cudaSuccess);
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
    EXPECT_EQ(cudaFree(memory), cudaSuccess);
  });
}

TEST_F(InterposedAlone, PinnedMemoryOutlivesTheWorkOfEveryDevice) {
  in_fresh_process([this] {
    std::array<void*, 2> pinned = {};
    for (void*& memory : pinned) ASSERT_EQ(cudaHostAlloc(&memory, 100, cudaHostAllocPortable), cudaSuccess);
    ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
    EXPECT_EQ(cudaFree(device_memory(100)), cudaSuccess);
    static_cast<void>(stream());
    ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
    std::atomic<int> done = 0;
    later([&] { ++done; });
    EXPECT_EQ(cudaFreeHost(pinned[0]), cudaSuccess);
    EXPECT_EQ(done, 1);
    later([&] { ++done; });
    EXPECT_EQ(cudaDeviceReset(), cudaSuccess);
    EXPECT_EQ(done, 2);
  });
}

TEST_F(InterposedAlone, AResetEndsOnlyItsOwnDevicesMemory) {
  in_fresh_process([] {
    const Warnings warnings;
    ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
    void* const on_second = device_memory(100);
    EXPECT_EQ(manager().find(on_second).value_or(Block{}).device_id, 1);
    ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
    const std::size_t room = free_bytes();
    void* const on_first = device_memory(20 * mib);
    void* pinned = nullptr;
    ASSERT_EQ(cudaMallocHost(&pinned, 100), cudaSuccess);

    EXPECT_EQ(cudaDeviceReset(), cudaSuccess);
    EXPECT_EQ(free_bytes(), room);
    EXPECT_FALSE(pooled(pinned));
    EXPECT_EQ(cudaFree(on_first), cudaErrorInvalidValue);
    std::uint8_t* const fresh = device_memory(100);
    std::uint8_t value = 7;
    EXPECT_EQ(cudaMemcpy(fresh, &value, 1, cudaMemcpyDefault), cudaSuccess);
    EXPECT_EQ(cudaFree(fresh), cudaSuccess);
    EXPECT_EQ(cudaFree(on_second), cudaSuccess);
    EXPECT_TRUE(warnings.lines().empty());
  });
}

}  // namespace
}  // namespace twinmem::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  // Not through twinmem, since some tests need it not to have started.
  if (int devices = 0; cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
    std::cout << "the cuda backend was asked for, but there is no GPU\n";
    return 1;
  }
  return RUN_ALL_TESTS();
}
