#include "driver_program.hpp"

#include <dlfcn.h>

#include <chrono>
#include <iostream>
#include <thread>

namespace twinmem::test {

void* driver_library() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

GetProcAddress* get_proc_address() {
  void* function = dlsym(driver_library(), "cuGetProcAddress_v2");
  reinterpret_cast<GetProcAddress*>(function)("cuGetProcAddress", &function, 12000, 0, nullptr);
  return reinterpret_cast<GetProcAddress*>(function);
}

const DriverApi& cu() {
  static const DriverApi functions;
  return functions;
}

void Intercepted::SetUp() {
  EXPECT_CU(cu().retain_primary(&primary_, 0));
  EXPECT_CU(cu().set_context(primary_));
}

void Intercepted::TearDown() { EXPECT_CU(cu().reset_primary(0)); }

CUstream Intercepted::new_stream() {
  CUstream stream = nullptr;
  EXPECT_CU(cu().create_stream(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

void Intercepted::enqueue_after_delay(CUstream stream, std::function<void()> work) {
  using Work = std::function<void()>;
  const auto run = [](void* function) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    (*std::unique_ptr<Work>(static_cast<Work*>(function)))();
  };
  EXPECT_CU(cu().launch_host_function(stream, run, new Work(std::move(work))));
}

CUdeviceptr Intercepted::allocate(std::size_t bytes, Side side) {
  CUdeviceptr memory = 0;
  EXPECT_CU(side == Side::Device ? cu().allocate(&memory, bytes) : cu().allocate_pinned(&memory, bytes, 0));
  return memory;
}

CUresult Intercepted::free(CUdeviceptr memory, Side side) {
  return side == Side::Device ? cu().free(memory) : cu().free_pinned(memory);
}

CUdeviceptr Intercepted::warm_up(std::size_t bytes, Side side) {
  CUdeviceptr memory = 0;
  for (int round = 0; round < 4; ++round) {
    memory = allocate(bytes, side);
    EXPECT_CU(cu().fill(memory, 7, bytes, nullptr));
    EXPECT_CU(free(memory, side));
  }
  return memory;
}

std::uint64_t Intercepted::buffer_id(CUdeviceptr address) {
  std::uint64_t id = 0;
  return cu().attribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address) == CUDA_SUCCESS ? id : 0;
}

bool Intercepted::next_is_reused(std::size_t bytes, Side side) {
  // Buffer ids rise, and no two markers have one size.
  static std::size_t marker_bytes = 4 * mib;
  const CUdeviceptr marker = allocate(++marker_bytes);
  const CUdeviceptr memory = allocate(bytes, side);
  const bool is_reused = buffer_id(memory) < buffer_id(marker);
  EXPECT_CU(free(memory, side));
  EXPECT_CU(free(marker));
  return is_reused;
}

std::size_t Intercepted::free_bytes() {
  std::size_t bytes = 0;
  std::size_t total = 0;
  EXPECT_CU(cu().memory_info(&bytes, &total));
  return bytes;
}

Bytes Intercepted::read(CUdeviceptr memory, std::size_t bytes) {
  Bytes values(bytes, 1);
  CUstream stream = new_stream();
  EXPECT_CU(cu().copy(reinterpret_cast<CUdeviceptr>(values.data()), memory, bytes, stream));
  EXPECT_CU(cu().synchronize(stream));
  return values;
}

InterceptionReport intercepted(std::string_view kind) {
  for (const InterceptionReport& row : report().intercepted) {
    if (row.kind == kind) return row;
  }
  return {};
}

}  // namespace twinmem::test

int main(int argc, char** argv) {
  using namespace twinmem::test;  // NOLINT(google-build-using-namespace)
  testing::InitGoogleTest(&argc, argv);
  if (driver_library() == nullptr || cu().init(0) != CUDA_SUCCESS) {
    std::cout << "the cuda backend was asked for, but there is no GPU\n";
    return 1;
  }
  return RUN_ALL_TESTS();
}
