// A plain CUDA program, which is built with a static and with a shared runtime. It needs a GPU.
#include <cuda.h>
#include <gtest/gtest.h>

#include <dlfcn.h>
#include <iostream>
#include <set>
#include <vector>

namespace {

__global__ void count_and_fill(int* values, int count, int* not_zero) {
  const auto i = static_cast<int>((blockIdx.x * blockDim.x) + threadIdx.x);
  if (i >= count) return;
  if (values[i] != 0) *not_zero = 1;
  values[i] = 7;
}

unsigned long long buffer_id(const void* memory) {
  using GetAttribute = CUresult(void*, CUpointer_attribute, const void*);
  unsigned long long id = 0;
  reinterpret_cast<GetAttribute*>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuPointerGetAttribute"))(
      &id, CU_POINTER_ATTRIBUTE_BUFFER_ID, memory);
  return id;
}

/// Returns the number of different allocations that 20 rounds get.
std::size_t run_loop(int count) {
  int* not_zero = nullptr;
  cudaStream_t stream = nullptr;
  EXPECT_EQ(cudaMallocHost(reinterpret_cast<void**>(&not_zero), sizeof(int)), cudaSuccess);
  EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  std::set<unsigned long long> ids;
  for (int round = 0; round < 20; ++round) {
    int* values = nullptr;
    EXPECT_EQ(cudaMalloc(reinterpret_cast<void**>(&values), sizeof(int) * static_cast<std::size_t>(count)),
              cudaSuccess);
    count_and_fill<<<static_cast<unsigned>((count + 255) / 256), 256, 0, stream>>>(values, count, not_zero);
    ids.insert(buffer_id(values));
    EXPECT_EQ(cudaFree(values), cudaSuccess);
  }
  EXPECT_EQ(*not_zero, 0);
  EXPECT_EQ(cudaFreeHost(not_zero), cudaSuccess);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
  return ids.size();
}

TEST(InterceptedRuntime, KernelsFindZerosInReusedMemoryBeforeAndAfterAReset) {
  for (int round = 0; round < 2; ++round) {
    for (const int count : {1 << 10, 1 << 19, 1 << 24}) EXPECT_LE(run_loop(count), 3U) << count;
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
    EXPECT_EQ(cudaDeviceReset(), cudaSuccess);
  }
}

TEST(InterceptedRuntime, TheLastErrorIsTheProgramsOwn) {
  void* memory = nullptr;
  for (int round = 0; round < 4; ++round) {
    EXPECT_EQ(cudaMalloc(&memory, 1000), cudaSuccess);
    EXPECT_EQ(cudaFree(memory), cudaSuccess);
  }
  cudaPointerAttributes attributes = {};
  EXPECT_EQ(cudaPointerGetAttributes(&attributes, memory), cudaSuccess);
  EXPECT_EQ(attributes.type, cudaMemoryTypeUnregistered);
  EXPECT_EQ(cudaFree(memory), cudaErrorInvalidValue);
  run_loop(1000);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (int devices = 0; cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
    std::cout << "the cuda backend was asked for, but there is no GPU\n";
    return 1;
  }
  return RUN_ALL_TESTS();
}
