#include <cuda_runtime_api.h>

#include <algorithm>
#include <thread>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

// These run on a GPU and on the double alike.

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  return stream;
}

void expect_fresh_blocks_keep_their_values(cudaStream_t stream) {
  std::vector<Array<std::uint8_t>> blocks;
  for (int i = 0; i < 4; ++i) {
    device_set(blocks.emplace_back(mib, AllocOptions{.kind = AllocKind::Device, .stream = stream}).data(),
               mib, 1, stream);
  }
  Stream(stream).wait();
  for (const auto& block : blocks) EXPECT_TRUE(peek(block.data(), mib) == Bytes(mib, 1));
}

void release_busy_block(cudaStream_t stream) {
  Array<std::uint8_t> block(mib, {.kind = AllocKind::Device, .stream = stream});
  stall(stream);
  device_set(block.data(), mib, 0xAA, stream);
  block.reset(stream);
}

TEST(ForeignStreams, OneThatIsDestroyedWithWorkPendingLendsNothingToItsSuccessor) {
  manager().trim();
  cudaStream_t stream = new_stream();
  release_busy_block(stream);
  ASSERT_EQ(cudaStreamDestroy(stream), cudaSuccess);
  stream = new_stream();
  expect_fresh_blocks_keep_their_values(stream);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

TEST(ForeignStreams, ThePerThreadHandleIsADifferentStreamOnEachThread) {
  manager().trim();
  release_busy_block(cudaStreamPerThread);
  std::jthread([] { expect_fresh_blocks_keep_their_values(cudaStreamPerThread); }).join();
}

TEST(ForeignStreams, TheLegacyStreamTakesABatchOfLargePieces) {
  Array<std::uint8_t> array(4 * mib);
  std::ranges::fill(array, 6);
  to_device({region(array.data(), mib), region(&array[mib], mib), region(&array[2 * mib], mib),
             region(&array[3 * mib], mib)},
            cudaStreamLegacy);
  EXPECT_EQ(first_difference(array.data(), array.size()), std::nullopt);
}

TEST(LastError, OfTheUsersIsNeitherTakenForOursNorCleared) {
  ASSERT_EQ(cudaSetDevice(99), cudaErrorInvalidDevice);
  {
    const OwnedStream stream;
    Array<int> array(mib);
    fill(array.device_data(), mib, 1, stream);
    array.to_host(stream);
    array.reset(stream);
    manager().trim();
  }
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
}

TEST(LastError, OfOursIsNotLeftBehind) {
  EXPECT_TRUE(throws<OutOfMemory>([] { Array<char>(std::size_t{1} << 45U, {.kind = AllocKind::Device}); }));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST(Capture, SyncsMoveFreshDataAtEachReplayAndTheRestFailsLoudly) {
  Array<std::uint8_t> array(4 * mib);
  Array<std::uint8_t> tracked(16);
  Array<std::uint8_t> pageable(16, {.kind = AllocKind::HostAligned});
  on_host(tracked, Access::Write);
  cudaStream_t stream = new_stream();
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  to_device(array.data(), mib, stream);
  to_device({region(&array[mib], mib), region(&array[2 * mib], mib)}, stream);
  for (const std::size_t half : {0U, 8U})
    to_device(&array[3 * mib], Box{{16, mib / 16, 1}, {half, 0, 0}, {8, mib / 16, 1}}, stream);
  EXPECT_TRUE(throws<Error>([&] { tracked.to_device(stream); }, {"captured", "tracked"}));
  EXPECT_TRUE(throws<Error>([&] { pageable.to_device(stream); }, {"captured", "pinned"}));
  EXPECT_TRUE(throws<Error>([&] { array.prefetch(Side::Device, stream); }, {"captured"}));
  EXPECT_TRUE(
      throws<Error>([&] { static_cast<void>(on_device(array, Access::Read, stream)); }, {"captured"}));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&executable, graph, 0), cudaSuccess);
  for (const unsigned replay : {1U, 2U}) {
    std::ranges::copy(pattern(array.size(), replay), array.begin());
    ASSERT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
    EXPECT_EQ(first_difference(array.data(), array.size()), std::nullopt);
  }
  EXPECT_EQ(cudaGraphExecDestroy(executable), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

TEST(Capture, TakesFillsAndCopiesOnTheDeviceAndKeepsMembersFromWhatItSyncs) {
  Array<std::uint8_t> from(100);
  Array<std::uint8_t> to(100);
  Array<std::uint8_t*> holder(1);
  holder[0] = to.data();
  cudaStream_t stream = new_stream();
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  fill(from.device_data(), from.size(), 7, stream);
  copy(to.data(), from.device_data(), from.size(), stream);
  holder.to_device(stream);
  EXPECT_TRUE(throws<Error>([&] { fill(to.data(), 1, 0, stream); }, {"host memory", "captured"}));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&executable, graph, 0), cudaSuccess);
  ASSERT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
  Stream(stream).wait();
  EXPECT_EQ(host_bytes(to.data(), to.size()), Bytes(100, 7));
  EXPECT_TRUE(throws<Error>([&] { attach(holder.data()); }, {"captured"}));
  EXPECT_EQ(cudaGraphExecDestroy(executable), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

TEST(UsersMemory, ThatIsPinnedWhollyOrInPartIsUsedAndNeverUnpinned) {
  Bytes vector = pattern(mib);
  for (const auto& [first, count] : {std::pair(0 * kib, mib), std::pair(0 * kib, 300 * kib),
                                     std::pair(300 * kib, 300 * kib), std::pair(512 * kib, 512 * kib)}) {
    ASSERT_EQ(cudaHostRegister(&vector[first], count, cudaHostRegisterPortable), cudaSuccess);
    for (const AllocKind kind : {AllocKind::HostAligned, AllocKind::HostPinned}) {
      const Adoption adoption(vector, {.kind = kind});
      const OwnedStream stream;
      to_device(vector, stream);
      stream.wait();
      std::ranges::fill(vector, 0);
      to_host(vector);
      EXPECT_TRUE(vector == pattern(mib));
    }
    EXPECT_EQ(classify(&vector[first]), MemoryType::Pinned);
    EXPECT_EQ(cudaHostUnregister(&vector[first]), cudaSuccess);
  }
}

TEST(UsersMemory, OnTheDeviceCanBePairedWithAHostArrayAndStaysTheirs) {
  void* memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, 1000), cudaSuccess);
  auto* const device = static_cast<std::uint8_t*>(memory);
  EXPECT_EQ(classify(device + 999), MemoryType::Device);
  Bytes host = pattern(1000);
  EXPECT_TRUE(
      throws<InvalidPointer>([&] { manager().adopt(device, host.data(), 1000); }, {"host array first"}));
  {
    const Adoption pair(host.data(), device, 1000);
    EXPECT_EQ(host_ptr(device + 5), &host[5]);
    EXPECT_EQ(on_device(host, Access::Read).data(), device);
  }
  EXPECT_EQ(host_ptr(device), nullptr);
  EXPECT_EQ(peek(device, 1000), host);
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
}

TEST(ForeignStreams, AnAccessOnThePerThreadStreamIsWaitedForFromAnotherThread) {
  Array<std::uint8_t> array(64);
  const auto access = on_device(array, Access::Write, cudaStreamPerThread);
  stall(cudaStreamPerThread);
  device_set(access.data(), 64, 2, cudaStreamPerThread);
  std::jthread([&] { EXPECT_EQ(on_host(array, Access::Read)[63], 2); }).join();
}

/// Whether a capture on a stream of its own is still valid after `call`, which may throw.
bool survives(cudaStreamCaptureMode mode, const std::function<void(cudaStream_t)>& call) {
  cudaStream_t stream = new_stream();
  EXPECT_EQ(cudaStreamBeginCapture(stream, mode), cudaSuccess);
  call(stream);
  cudaGraph_t graph = nullptr;
  const bool valid = cudaStreamEndCapture(stream, &graph) == cudaSuccess;
  if (valid) cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
  return valid;
}

TEST(Capture, SurvivesOrdinaryCallsOnOtherStreamsAndThreadsWhichStillWork) {
  const OwnedStream work;
  Array<std::uint8_t> pinned(1000), tracked(1000), pageable(1000, {.kind = AllocKind::HostAligned});
  std::uint8_t value = 0;
  const auto calls = [&] {
    ++value;
    stall(work, 2000);
    device_set(pinned.device_data(), 1000, value, work);
    pinned.to_host();
    EXPECT_EQ(pinned[999], value);
    pageable.to_device(work);
    pageable.to_host(work);
    device_set(on_device(tracked, Access::Write, work).data(), 1000, value, work);
    EXPECT_EQ(on_host(tracked, Access::Read)[0], value);
    for (int i = 0; i < 3; ++i) Array<char>(64 * mib, {.kind = AllocKind::Device, .stream = work});
    Array<char>(8 * mib, {.kind = AllocKind::Mapped}).reset();
    const OwnedStream brief;
    manager().trim();
  };
  for (const auto mode :
       {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal, cudaStreamCaptureModeRelaxed}) {
    EXPECT_TRUE(survives(mode, [&](cudaStream_t) { calls(); }));
    EXPECT_TRUE(survives(mode, [&](cudaStream_t) { std::jthread{calls}.join(); }));
  }
}

TEST(Capture, ThatIsTheProcesssFirstGraphSurvivesReuseOfMemoryReleasedWithNoStream) {
  in_fresh_process([] {
    const OwnedStream work;
    const auto temporaries = [&] {
      for (int i = 0; i < 200; ++i) Array<char>(mib, {.kind = AllocKind::Device, .stream = work});
    };
    temporaries();
    EXPECT_TRUE(survives(cudaStreamCaptureModeGlobal, [&](cudaStream_t) { temporaries(); }));
  });
}

TEST(Capture, MayBeginWhileAnotherThreadIsWaitingForTheDevice) {
  in_fresh_process([] {
    const OwnedStream work;
    std::atomic<int> waits = 0;
    const std::jthread waiter([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++waits) {
        stall(work, 200);
        Stream().wait();
      }
    });
    const auto outlast_a_wait = [&](cudaStream_t) {
      for (const int before = waits; waits < before + 2;) std::this_thread::yield();
    };
    for (int i = 0; i < 20; ++i) EXPECT_TRUE(survives(cudaStreamCaptureModeGlobal, outlast_a_wait));
  });
}

TEST(Capture, SurvivesTheCallsThatItsOwnStreamRefuses) {
  Array<std::uint8_t> array(100);
  EXPECT_TRUE(survives(cudaStreamCaptureModeGlobal, [&](cudaStream_t stream) {
    EXPECT_TRUE(throws<Error>([&] { Stream(stream).wait(); }, {"captured"}));
    EXPECT_TRUE(throws<Error>([&] { BorrowedStream{stream}; }, {"captured"}));
    EXPECT_TRUE(throws<Error>([&] { Graph(stream, [] {}); }, {"captured"}));
    Event event;
    event.record(stream);
    EXPECT_TRUE(throws<Error>([&] { event.wait(); }, {"capture"}));
    EXPECT_TRUE(throws<Error>([&] { Event().order(stream); }, {"captured"}));
    array.reset(stream);
  }));
}

TEST(Capture, IsNotJoinedThroughAnAccessThatWasOpenWhenItBegan) {
  Array<std::uint8_t> array(100);
  const OwnedStream captured, other;
  const auto open = on_device(array, Access::Write, captured);
  ASSERT_EQ(cudaStreamBeginCapture(captured.native(), cudaStreamCaptureModeRelaxed), cudaSuccess);
  EXPECT_TRUE(throws<Error>([&] { static_cast<void>(on_device(array, Access::Read, other)); },
                            {"open DeviceAccess"}));
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(captured.native(), &graph), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
}

}  // namespace
}  // namespace twinmem::test
