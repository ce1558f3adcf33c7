// The report of a program that makes its own CUDA calls has its lines, its call stacks and its failed
// requests.
#include "diagnostics/report_support.hpp"
#include "driver_program.hpp"

namespace twinmem::test {
namespace {

class InterceptedReport : public Intercepted {
 protected:
  void SetUp() override {
    Intercepted::SetUp();
    if (runs_without_twinmem()) GTEST_SKIP();
  }

  static void while_recording(const std::function<void()>& body) {
    in_fresh_process([&] {
      start_report();
      body();
    });
  }

  static TransferReport transfer_of(CopyDirection direction, bool pageable) {
    for (const TransferReport& row : report().transfers) {
      if (row.direction == direction && row.pageable == pageable) return row;
    }
    return {};
  }

  static std::uint8_t* bytes_at(CUdeviceptr pinned) {
    return reinterpret_cast<std::uint8_t*>(pinned);  // NOLINT(*-int-to-ptr)
  }
};

TEST_F(InterceptedReport, SmallAndAsynchronousCopiesAreCountedAndTimed) {
  while_recording([] {
    const CUdeviceptr device = allocate(2 * mib);
    const CUdeviceptr pinned = allocate(mib, Side::Host);
    CUstream stream = new_stream();
    Bytes pageable(2 * mib);
    for (std::size_t i = 0; i < 10; ++i) EXPECT_CU(cu().copy(device + (8 * i), pinned + (8 * i), 8, stream));
    EXPECT_CU(cu().copy(device + mib, device, 100, stream));
    EXPECT_CU(cu().synchronize(stream));
    EXPECT_CU(cu().download(pageable.data(), device, 2 * mib));
    EXPECT_NE(cu().copy(device + mib, pinned, 2 * mib, stream), CUDA_SUCCESS);

    const TransferReport small = transfer_of(CopyDirection::ToDevice, false);
    EXPECT_EQ(std::pair(small.all.copies, small.all.bytes), std::pair(std::size_t{10}, std::size_t{80}));
    EXPECT_TRUE(small.timed.copies >= 4 && small.timed.copies < 10);
    EXPECT_EQ(transfer_of(CopyDirection::OnDevice, false).timed.bytes, 100U);
    EXPECT_EQ(transfer_of(CopyDirection::ToHost, true).timed.bytes, 2 * mib);
    EXPECT_EQ(suggestions_of(Waste::SmallCopies).at(0).copies, 10U);
    EXPECT_EQ(suggestions_of(Waste::PageableCopies).at(0).bytes, 2 * mib);
    EXPECT_TRUE(report().link);
    std::size_t waits = 0;
    for (const WaitReport& row : report().waits) waits += row.waits;
    EXPECT_EQ(waits, 2U);
  });
}

TEST_F(InterceptedReport, UnchangedUploadsAreFoundInStreamOrder) {
  while_recording([] {
    CUstream stream = new_stream();
    const CUdeviceptr pinned = allocate(2000, Side::Host);
    const CUdeviceptr device = allocate(4000);
    const Bytes pageable = pattern(600);
    for (int step = 0; step < 3; ++step) {
      enqueue_after_delay(stream, [=] { ++bytes_at(pinned)[1999]; });
      EXPECT_CU(cu().copy(device + 1000, pinned + 1000, 1000, stream));
      EXPECT_CU(cu().copy(device, pinned, 1000, stream));
      EXPECT_CU(cu().copy(device + 2000, pinned, 700, stream));
      EXPECT_CU(cu().fill(device + 2699, 9, 1, stream));
    }
    EXPECT_CU(cu().synchronize(stream));
    for (int step = 0; step < 3; ++step)
      EXPECT_CU(cu().upload(device + 3000, pageable.data(), pageable.size()));
    std::size_t unchanged = 0;
    for (const Finding& finding : suggestions_of(Waste::UnchangedUploads)) unchanged += finding.bytes;
    EXPECT_EQ(unchanged, 2U * (1000 + 600));
    EXPECT_CU(cu().synchronize(nullptr));
    EXPECT_EQ(read(device + 1999, 1), Bytes{3});
  });
}

TEST_F(InterceptedReport, CapturesAndResetsComeToNoHarm) {
  while_recording([] {
    CUstream captured = new_stream();
    CUstream other = new_stream();
    const CUdeviceptr pinned = allocate(1000, Side::Host);
    const CUdeviceptr device = allocate(1000);
    EXPECT_CU(cu().begin_capture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int step = 0; step < 3; ++step) {
      for (CUstream stream : {captured, other}) EXPECT_CU(cu().copy(device, pinned, 1000, stream));
    }
    CUgraph graph = nullptr;
    EXPECT_CU(cu().end_capture(captured, &graph));
    EXPECT_CU(cu().reset_primary(0));
    CUcontext context = nullptr;
    EXPECT_CU(cu().retain_primary(&context, 0));
    EXPECT_CU(cu().set_context(context));
    EXPECT_EQ(read(allocate(10), 10).size(), 10U);
    EXPECT_EQ(transfer_of(CopyDirection::ToDevice, false).all.copies, 3U);
  });
}

TEST_F(InterceptedReport, AFailedAllocationNamesTheHoldersByTheirCallStacks) {
  while_recording([] {
    CUstream stream = new_stream();
    CUdeviceptr ordered = 0;
    CUdeviceptr refused = 0;
    allocate(6 * mib);
    allocate(4 * mib);
    EXPECT_CU(cu().allocate_async(&ordered, 2 * mib, stream));
    EXPECT_EQ(cu().allocate(&refused, mib * mib), CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_CU(cu().free_async(ordered, stream));
    const OutOfMemoryReport failure = report().out_of_memory.value_or(OutOfMemoryReport{});
    EXPECT_EQ(std::pair(failure.type, failure.request.bytes), std::pair(MemoryType::Device, mib * mib));
    EXPECT_EQ(labels_and_bytes(failure.holders), (Holders{{"", 6 * mib}, {"", 4 * mib}, {"", 2 * mib}}));
    ASSERT_EQ(failure.holders.size(), 3U);
    EXPECT_EQ(failure.holders[0].site, failure.holders[1].site);
    EXPECT_NE(failure.holders[0].callers, failure.holders[1].callers);
    EXPECT_EQ(memory_of(MemoryType::Device).live_bytes, 10 * mib);
  });
}

}  // namespace
}  // namespace twinmem::test
