// Large pageable copies are made by twinmem's threads, in the order that the driver would keep.
#include <thread>

#include "driver_program.hpp"

namespace twinmem::test {
namespace {

constexpr std::size_t copy_bytes = (16 * mib) + 3;

CUdeviceptr address_of(const Bytes& values) { return reinterpret_cast<CUdeviceptr>(values.data()); }

class InterceptedCopies : public Intercepted {
 protected:
  void SetUp() override {
    Intercepted::SetUp();
    start_report();
    device = allocate(copy_bytes + 100) + 100;
    // twinmem leaves the first 256 MiB to the driver.
    static bool is_first = true;
    for (int round = 0; is_first && round < 16; ++round)
      EXPECT_CU(cu().upload(device, expected.data(), copy_bytes));
    is_first = false;
    before_ = intercepted("large pageable copies").served;
  }

  void expect_served(std::size_t copies) const {
    EXPECT_EQ(intercepted("large pageable copies").served - before_, runs_without_twinmem() ? 0 : copies);
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  Bytes expected = pattern(copy_bytes);
  Bytes host = Bytes(copy_bytes);
  CUdeviceptr device = 0;
  // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  std::size_t before_ = 0;
};

TEST_F(InterceptedCopies, FollowTheirStream) {
  CUstream stream = new_stream();
  enqueue_after_delay(stream, [] {});
  EXPECT_CU(cu().fill(device, 1, copy_bytes, stream));
  EXPECT_CU(cu().copy(device, address_of(expected), copy_bytes, stream));
  enqueue_after_delay(stream, [] {});
  EXPECT_CU(cu().fill(device + copy_bytes - 1, 5, 1, stream));
  EXPECT_CU(cu().copy(address_of(host), device, copy_bytes, stream));
  EXPECT_CU(cu().synchronize(stream));
  expected.back() = 5;
  EXPECT_TRUE(host == expected);
  expect_served(2);
}

TEST_F(InterceptedCopies, FollowEachKindOfDefaultStream) {
  CUstream blocking = nullptr;
  EXPECT_CU(cu().create_stream(&blocking, CU_STREAM_DEFAULT));
  enqueue_after_delay(blocking, [] {});
  EXPECT_CU(cu().fill(device, 3, copy_bytes, blocking));
  EXPECT_CU(cu().download(host.data(), device, copy_bytes));
  EXPECT_TRUE(host == Bytes(copy_bytes, 3));

  enqueue_after_delay(CU_STREAM_PER_THREAD, [] {});
  EXPECT_CU(cu().fill(device, 4, copy_bytes, CU_STREAM_PER_THREAD));
  EXPECT_CU(cu().copy_per_thread(address_of(host), device, copy_bytes, nullptr));
  EXPECT_CU(cu().synchronize(CU_STREAM_PER_THREAD));
  EXPECT_TRUE(host == Bytes(copy_bytes, 4));
  expect_served(2);
}

TEST_F(InterceptedCopies, ServeAnyDeviceMemoryInAnyContextAndOnAnyThread) {
  const auto round_trip = [&](CUcontext context, bool from_pool) {
    EXPECT_CU(cu().set_context(context));
    CUdeviceptr memory = 0;
    EXPECT_CU(from_pool ? cu().allocate_async(&memory, copy_bytes, nullptr)
                        : cu().allocate(&memory, copy_bytes));
    EXPECT_CU(cu().upload(memory, expected.data(), copy_bytes));
    EXPECT_TRUE(read(memory, copy_bytes) == expected);
    EXPECT_CU(free(memory));
  };
  CUcontext own = nullptr;
  EXPECT_CU(cu().create_context(&own, 0, 0));
  {
    const std::array threads = {std::jthread(round_trip, own, false),
                                std::jthread(round_trip, primary(), false),
                                std::jthread(round_trip, primary(), true)};
  }
  EXPECT_CU(cu().destroy_context(own));
  expect_served(6);
}

TEST_F(InterceptedCopies, LeaveAnotherStreamsCaptureValid) {
  CUstream captured = new_stream();
  CUgraph graph = nullptr;
  EXPECT_CU(cu().begin_capture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_CU(cu().copy(device, address_of(expected), copy_bytes, new_stream()));
  EXPECT_CU(cu().end_capture(captured, &graph));
  expect_served(1);
}

TEST_F(InterceptedCopies, GoToTheDriverIfCapturedPinnedOrWrong) {
  EXPECT_CU(cu().fill(device, 0, copy_bytes, nullptr));
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  EXPECT_CU(cu().begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_CU(cu().copy(device, address_of(expected), copy_bytes, stream));
  EXPECT_CU(cu().end_capture(stream, &graph));
  EXPECT_EQ(cu().upload(device + 1, expected.data(), copy_bytes), CUDA_ERROR_INVALID_VALUE);
  const CUdeviceptr pinned = allocate(copy_bytes, Side::Host);
  EXPECT_CU(cu().copy(pinned, device, copy_bytes, nullptr));
  EXPECT_CU(cu().synchronize(nullptr));
  EXPECT_EQ(read(pinned, 4096), Bytes(4096));
  expect_served(0);
}

TEST_F(InterceptedCopies, GoToTheDriverIfTheDeviceUsesTheHostsPageTables) {
  if (!on_double()) GTEST_SKIP();
  setenv("TEST_SYSTEM_MEMORY", "1", 1);
  EXPECT_CU(cu().upload(device, expected.data(), copy_bytes));
  unsetenv("TEST_SYSTEM_MEMORY");
  expect_served(0);
}

}  // namespace
}  // namespace twinmem::test
