// These tests find the driver's functions as a static CUDA runtime does. They run on a GPU and on a test
// double of libcuda. With TEST_ALONE they run without twinmem, to check that they expect what the driver
// does.
#pragma once

#include <cuda.h>

#include <cstdlib>

#include "support/support.hpp"

namespace twinmem::test {

inline bool runs_without_twinmem() { return std::getenv("TEST_ALONE") != nullptr; }
inline bool on_double() { return !on_backend("cuda"); }

using GetProcAddress = CUresult(const char*, void**, int, cuuint64_t, void*);

/// Returns null if there is no driver.
void* driver_library();
/// Finds `cuGetProcAddress` through `dlsym`, and returns what it gives for its own name.
GetProcAddress* get_proc_address();

/// Holds one function of the driver.
template <class... Parameters>
class DriverCall {
 public:
  DriverCall(const char* name, int version, cuuint64_t flags = CU_GET_PROC_ADDRESS_DEFAULT) {
    get_proc_address()(name, &function_, version, flags, nullptr);
  }
  CUresult operator()(Parameters... arguments) const {
    return reinterpret_cast<CUresult (*)(Parameters...)>(function_)(arguments...);
  }

 private:
  void* function_ = nullptr;
};

struct DriverApi {
  DriverCall<unsigned> init{"cuInit", 2000};
  DriverCall<CUcontext*, CUdevice> retain_primary{"cuDevicePrimaryCtxRetain", 7000};
  DriverCall<CUdevice> release_primary{"cuDevicePrimaryCtxRelease", 7000};
  DriverCall<CUdevice> reset_primary{"cuDevicePrimaryCtxReset", 7000};
  DriverCall<CUcontext*, unsigned, CUdevice> create_context{"cuCtxCreate", 3020};
  DriverCall<CUcontext> destroy_context{"cuCtxDestroy", 4000};
  DriverCall<CUcontext> set_context{"cuCtxSetCurrent", 4000};
  DriverCall<CUdeviceptr*, std::size_t> allocate{"cuMemAlloc", 12000};
  DriverCall<CUdeviceptr*, std::size_t*, std::size_t, std::size_t, unsigned> allocate_pitched{
      "cuMemAllocPitch", 3020};
  DriverCall<CUdeviceptr*, std::size_t, CUstream> allocate_async{"cuMemAllocAsync", 11020};
  DriverCall<CUdeviceptr*, std::size_t, unsigned> allocate_pinned{"cuMemHostAlloc", 2020};
  DriverCall<CUdeviceptr> free{"cuMemFree", 3020};
  DriverCall<CUdeviceptr> free_pinned{"cuMemFreeHost", 2000};
  DriverCall<CUdeviceptr, CUstream> free_async{"cuMemFreeAsync", 11020};
  DriverCall<std::size_t*, std::size_t*> memory_info{"cuMemGetInfo", 3020};
  DriverCall<void*, CUpointer_attribute, CUdeviceptr> attribute{"cuPointerGetAttribute", 4000};
  DriverCall<unsigned, const CUpointer_attribute*, void**, CUdeviceptr> attributes{"cuPointerGetAttributes",
                                                                                   7000};
  DriverCall<const void*, CUpointer_attribute, CUdeviceptr> set_attribute{"cuPointerSetAttribute", 6000};
  DriverCall<CUdeviceptr*, std::size_t*, CUdeviceptr> address_range{"cuMemGetAddressRange", 3020};
  DriverCall<unsigned*, CUdeviceptr> pinned_flags{"cuMemHostGetFlags", 2030};
  DriverCall<CUipcMemHandle*, CUdeviceptr> ipc_handle{"cuIpcGetMemHandle", 4010};
  DriverCall<CUdeviceptr, unsigned char, std::size_t, CUstream> fill{"cuMemsetD8Async", 3020};
  DriverCall<CUdeviceptr, CUdeviceptr, std::size_t, CUstream> copy{"cuMemcpyAsync", 4000};
  DriverCall<CUdeviceptr, CUdeviceptr, std::size_t, CUstream> copy_per_thread{
      "cuMemcpyAsync", 7000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM};
  DriverCall<CUdeviceptr, const void*, std::size_t> upload{"cuMemcpyHtoD", 3020};
  DriverCall<void*, CUdeviceptr, std::size_t> download{"cuMemcpyDtoH", 3020};
  DriverCall<CUstream*, unsigned> create_stream{"cuStreamCreate", 2000};
  DriverCall<CUstream> synchronize{"cuStreamSynchronize", 2000};
  DriverCall<CUstream, CUhostFn, void*> launch_host_function{"cuLaunchHostFunc", 10000};
  DriverCall<CUstream, CUstreamCaptureMode> begin_capture{"cuStreamBeginCapture", 10010};
  DriverCall<CUstream, CUgraph*> end_capture{"cuStreamEndCapture", 10000};
};
const DriverApi& cu();

#define EXPECT_CU(call) EXPECT_EQ(call, CUDA_SUCCESS)

/// Gives each test a new primary context.
class Intercepted : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  CUcontext primary() const { return primary_; }
  /// Returns a non-blocking stream.
  static CUstream new_stream();
  /// Queues a host function that sleeps for 20 ms and then runs `work`.
  static void enqueue_after_delay(CUstream stream, std::function<void()> work);

  static CUdeviceptr allocate(std::size_t bytes, Side side = Side::Device);
  static CUresult free(CUdeviceptr memory, Side side = Side::Device);
  /// Allocates, fills and frees until twinmem has such an allocation cached, and returns the last address.
  static CUdeviceptr warm_up(std::size_t bytes, Side side = Side::Device);

  /// Returns 0 for an address that the driver does not know.
  static std::uint64_t buffer_id(CUdeviceptr address);
  /// Allocates and frees `bytes`, and returns true if the allocation came from twinmem's cache.
  static bool next_is_reused(std::size_t bytes, Side side = Side::Device);
  static std::size_t free_bytes();
  /// Reads through a non-blocking stream.
  static Bytes read(CUdeviceptr memory, std::size_t bytes);

 private:
  CUcontext primary_ = nullptr;
};

/// These tests fill a device, or need it to themselves.
class InterceptedOnDouble : public Intercepted {
 protected:
  void SetUp() override {
    Intercepted::SetUp();
    if (!on_double()) GTEST_SKIP();
  }
};

/// Returns the report's row for a kind of intercepted call, which has only zeros if there was none.
InterceptionReport intercepted(std::string_view kind);

}  // namespace twinmem::test
