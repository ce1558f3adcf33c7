// Blocks that are allocated or released in a capture that the program begins itself, as PyTorch and CuPy do.
// These run on a GPU and on the double alike.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "front/private_api.hpp"
#include "support/support.hpp"

namespace twinmem::test {
namespace {

class CudaGraph {
 public:
  /// The stream that it was captured on is destroyed at once.
  explicit CudaGraph(const std::function<void(cudaStream_t)>& work) {
    cudaStream_t stream = nullptr;
    EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    capture(stream, work);
    EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
  }
  CudaGraph(cudaStream_t stream, const std::function<void(cudaStream_t)>& work) { capture(stream, work); }
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;
  ~CudaGraph() { EXPECT_EQ(cudaGraphExecDestroy(executable_), cudaSuccess); }

  void launch_on(Stream stream) const {
    EXPECT_EQ(cudaGraphLaunch(executable_, stream.native()), cudaSuccess);
  }

  /// Launches it while new blocks take all that the pool has, and gives whether those kept their values.
  bool spares_new_blocks() const {
    const OwnedStream stream;
    std::vector<Array<std::uint8_t>> blocks;
    Stream().wait();
    while (blocks.size() < 40)
      device_set(blocks.emplace_back(mib, AllocOptions{.kind = AllocKind::Device}).data(), mib, 1, stream);
    launch_on(stream);
    return std::ranges::all_of(blocks,
                               [](const auto& block) { return peek(block.data(), mib) == Bytes(mib, 1); });
  }

 private:
  void capture(cudaStream_t stream, const std::function<void(cudaStream_t)>& work) {
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    work(stream);
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&executable_, graph, 0), cudaSuccess);
    EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  }

  cudaGraphExec_t executable_ = nullptr;
};

class UsersGraph : public testing::Test {
 protected:
  void SetUp() override {
    std::ranges::fill(sevens_, 7);
    before_ = reserved();
  }
  /// CUDA reports a graph's end from a thread of its own.
  void TearDown() override {
    for (int i = 0; i < 500 && reserved() != before_; ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    EXPECT_EQ(reserved(), before_);
  }

  static std::size_t reserved() {
    Stream().wait();
    manager().trim();
    return manager().stats().reserved_bytes;
  }
  static std::uint8_t* tensor(cudaStream_t stream) {
    return static_cast<std::uint8_t*>(
        detail::runtime().blocks.allocate_for_library(mib, {.kind = AllocKind::Device}, stream));
  }
  std::uint8_t* written(std::uint8_t* tensor, cudaStream_t stream) const {
    EXPECT_EQ(cudaMemcpyAsync(tensor, sevens_.data(), mib, cudaMemcpyDefault, stream), cudaSuccess);
    return tensor;
  }

 private:
  Array<std::uint8_t> sevens_{mib, {.kind = AllocKind::Mapped}};
  std::size_t before_ = 0;
};

TEST_F(UsersGraph, KeepsWhatALibraryFreesDuringTheCaptureAndReusesIt) {
  std::set<const void*> addresses;
  const CudaGraph graph([&](cudaStream_t stream) {
    for (int i = 0; i < 50; ++i) {
      const std::uint8_t* const temporary = written(tensor(stream), stream);
      addresses.insert(temporary);
      manager().release(temporary);
    }
  });
  EXPECT_EQ(addresses.size(), 1U);
  EXPECT_TRUE(graph.spares_new_blocks());
  manager().trim();
  EXPECT_TRUE(graph.spares_new_blocks());
}

TEST_F(UsersGraph, KeepsWhatALibraryFreesAfterTheCapture) {
  const std::uint8_t* result = nullptr;
  const CudaGraph graph([&](cudaStream_t stream) { result = written(tensor(stream), stream); });
  manager().release(result);
  EXPECT_TRUE(graph.spares_new_blocks());
}

TEST_F(UsersGraph, MayEndBeforeItsResultDoes) {
  std::uint8_t* result = nullptr;
  EXPECT_TRUE(
      CudaGraph([&](cudaStream_t stream) { result = written(tensor(stream), stream); }).spares_new_blocks());
  manager().trim();
  EXPECT_TRUE(peek(result, mib) == Bytes(mib, 7));
  manager().release(result);
}

TEST_F(UsersGraph, KeepsAnOlderBlockThatIsFreedDuringTheCapture) {
  std::uint8_t* const older = tensor(nullptr);
  const CudaGraph graph([&](cudaStream_t stream) {
    manager().release(tensor(stream));
    manager().release(written(older, stream));
  });
  EXPECT_TRUE(graph.spares_new_blocks());
}

TEST_F(UsersGraph, KeepsABlockThatIsReleasedOnItsStream) {
  Array<std::uint8_t> older(mib, {.kind = AllocKind::Device});
  const CudaGraph graph([&](cudaStream_t stream) {
    written(older.data(), stream);
    older.reset(stream);
  });
  EXPECT_TRUE(graph.spares_new_blocks());
}

TEST_F(UsersGraph, KeepsTemporariesOnAnyKindOfStream) {
  const auto expect_kept = [&](Stream stream, std::size_t most_addresses) {
    static_cast<void>(Temporary<std::uint8_t>(mib, stream));  // so that the stream has one cached
    std::set<const void*> addresses;
    const CudaGraph graph(stream.native(), [&](cudaStream_t native) {
      for (int i = 0; i < 50; ++i)
        addresses.insert(written(Temporary<std::uint8_t>(mib, stream).data(), native));
    });
    EXPECT_LE(addresses.size(), most_addresses);
    EXPECT_FALSE(addresses.contains(Temporary<std::uint8_t>(mib, stream).data()));
    EXPECT_TRUE(graph.spares_new_blocks());
  };
  const OwnedStream owned;
  expect_kept(owned, 2);
  const OwnedStream lender;
  expect_kept(lender.native(), 50);
  const BorrowedStream borrowed(lender.native());
  expect_kept(borrowed, 2);
}

TEST_F(UsersGraph, DoesNotReuseABlockThatIsReleasedWithNoStream) {
  const CudaGraph graph([&](cudaStream_t stream) {
    const AllocOptions options = {.kind = AllocKind::Device, .stream = stream};
    const std::uint8_t* const first = written(Array<std::uint8_t>(mib, options).data(), stream);
    EXPECT_NE(written(Array<std::uint8_t>(mib, options).data(), stream), first);
  });
  EXPECT_TRUE(graph.spares_new_blocks());
}

TEST_F(UsersGraph, KeepsAnArrayThatWasAllocatedOnACapturedOwnedStream) {
  for (const bool cached : {false, true}) {
    const OwnedStream stream;
    if (cached) static_cast<void>(Temporary<std::uint8_t>(mib, stream));
    const CudaGraph graph(stream.native(), [&](cudaStream_t native) {
      written(Array<std::uint8_t>(mib, {.kind = AllocKind::Device, .stream = stream}).data(), native);
    });
    manager().trim();
    EXPECT_TRUE(graph.spares_new_blocks());
  }
}

TEST_F(UsersGraph, SharesMemoryOnlyBetweenTemporaries) {
  const OwnedStream stream;
  Array<std::uint8_t> input(mib, {.kind = AllocKind::Device});
  Array<std::uint8_t> table;
  std::set<const void*> addresses;
  const void* const older = input.data();
  const CudaGraph graph(stream.native(), [&](cudaStream_t) {
    input.reset(stream);
    for (int i = 0; i < 50; ++i) {
      const Temporary<std::uint8_t> temporary(mib, stream);
      fill(temporary.data(), mib, 7, stream);
      addresses.insert(temporary.data());
    }
    table = Array<std::uint8_t>(mib, {.kind = AllocKind::Device, .stream = stream});
  });
  EXPECT_EQ(addresses.size(), 1U);
  EXPECT_FALSE(addresses.contains(older));
  EXPECT_FALSE(addresses.contains(table.data()));
  EXPECT_TRUE(graph.spares_new_blocks());
}

TEST_F(UsersGraph, MayBeLaunchedBesideEarlierWorkOnItsStream) {
  const OwnedStream stream;
  Array<std::uint8_t> seen(1, {.kind = AllocKind::Device});
  {
    const Temporary<std::uint8_t> earlier(mib, stream);
    device_set(earlier.data(), mib, 1, stream);
    stream.wait();
    stall(stream);
    launch({seen.data(), earlier.data(), 1, 1, 0}, stream);
  }
  const CudaGraph graph(stream.native(), [&](cudaStream_t native) {
    written(Temporary<std::uint8_t>(mib, stream).data(), native);
  });
  const OwnedStream other;
  graph.launch_on(other);
  other.wait();
  EXPECT_EQ(peek(seen.data(), 1), Bytes{1});
}

TEST(UsersGraphUnderABudget, TakesTheMemoryOfAStepThatHasRunBefore) {
  with_config({.device_budget = 40 * mib}, [] {
    const OwnedStream stream;
    const auto step = [&](cudaStream_t) {
      for (const std::size_t bytes : {4 * mib, 32 * mib})
        fill(Temporary<char>(bytes, stream).data(), 1, 1, stream);
    };
    step(nullptr);
    step(nullptr);
    EXPECT_NO_THROW(CudaGraph(stream.native(), step));
  });
}

TEST(UsersGraphInCheckMode, KeepsItsTemporariesAndGetsNoReport) {
  with_config({.check = true}, [] {
    const Warnings warnings;
    const Array<std::uint8_t> source(mib, {.kind = AllocKind::Mapped});
    const OwnedStream owned;
    for (const Stream stream : {Stream(owned), Stream(owned.native())}) {
      const CudaGraph graph(owned.native(), [&](cudaStream_t native) {
        const Temporary<std::uint8_t> temporary(mib, stream);
        EXPECT_EQ(cudaMemcpyAsync(temporary.data(), source.data(), mib, cudaMemcpyDefault, native),
                  cudaSuccess);
      });
      EXPECT_TRUE(graph.spares_new_blocks());
    }
    manager().trim();
    EXPECT_TRUE(warnings.lines().empty());
  });
}

TEST_F(UsersGraph, KeepsTheResultOfAnotherGraphThatEndsFirst) {
  std::uint8_t* result = nullptr;
  auto first =
      std::make_unique<CudaGraph>([&](cudaStream_t stream) { result = written(tensor(stream), stream); });
  const CudaGraph second([&](cudaStream_t stream) {
    manager().release(tensor(stream));
    manager().release(written(result, stream));
  });
  first.reset();
  manager().trim();
  EXPECT_TRUE(second.spares_new_blocks());
}

TEST_F(UsersGraph, DoesNotReuseABlockThatAnotherStreamUses) {
  const OwnedStream other;
  const CudaGraph graph([&](cudaStream_t stream) {
    const std::uint8_t* const shared = written(tensor(stream), stream);
    detail::runtime().blocks.capture_allocator().note_use_on_other_stream(shared, other.native());
    manager().release(shared);
    const std::uint8_t* const next = tensor(stream);
    EXPECT_NE(next, shared);
    manager().release(next);
  });
}

TEST_F(UsersGraph, KeepsNothingThatIsAllocatedAfterTheCapture) {
  const CudaGraph graph([&](cudaStream_t stream) { manager().release(written(tensor(stream), stream)); });
  const std::size_t held = reserved();
  Array<char>(64 * mib, {.kind = AllocKind::Device}).reset();
  EXPECT_EQ(reserved(), held);
}

}  // namespace
}  // namespace twinmem::test
