// A plain CUDA program with a static runtime, which knows nothing of twinmem. It prints each work's name,
// target and seconds, for the script `unmodified`. With any argument, it only starts CUDA and runs one
// kernel.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <iostream>
#include <vector>

namespace {

constexpr std::size_t kib = 1024;
constexpr std::size_t mib = 1024 * kib;

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::cerr << cudaGetErrorString(status) << '\n';
  std::exit(1);
}

__global__ void fill_kernel(int* values, std::size_t count) {
  const std::size_t i = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  if (i < count) values[i] = 7;
}

void fill(int* values, std::size_t bytes) {
  const std::size_t count = bytes / sizeof(int);
  fill_kernel<<<static_cast<unsigned>((count + 255) / 256), 256>>>(values, count);
}

int* allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return static_cast<int*>(memory);
}

void use_temporary(std::size_t bytes) {
  int* const values = allocate(bytes);
  fill(values, bytes);
  check(cudaFree(values));
}

/// Prints the median of five rounds.
template <class Work>
void time(const char* name, const char* target, int iterations, const Work& work) {
  std::array<double, 5> rounds = {};
  for (double& seconds : rounds) {
    check(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < iterations; ++i) work();
    check(cudaDeviceSynchronize());
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / iterations;
  }
  std::ranges::sort(rounds);
  std::cout << name << '\t' << target << '\t' << rounds[2] << '\n';
}

/// Runs first, so that the process has done nothing but launch kernels and make small copies.
void time_launches() {
  std::vector<char> host(4 * kib, 1);
  int* const device = allocate(host.size());
  time("Four kernels, a 4 KiB upload and a 4 KiB download", "0.98", 2000, [&] {
    check(cudaMemcpy(device, host.data(), 4 * kib, cudaMemcpyHostToDevice));
    for (int i = 0; i < 4; ++i) fill(device, 4 * kib);
    check(cudaMemcpy(host.data(), device, 4 * kib, cudaMemcpyDeviceToHost));
  });
  check(cudaFree(device));
}

void time_allocations() {
  time("`cudaMalloc`, a kernel and `cudaFree`, 4 KiB", "6", 300, [] { use_temporary(4 * kib); });
  time("`cudaMalloc`, a kernel and `cudaFree`, 2 MiB", "4.5", 300, [] { use_temporary(2 * mib); });
  time("`cudaMalloc`, a kernel and `cudaFree`, 256 MiB", "1.4", 50, [] { use_temporary(256 * mib); });
  std::size_t growing = 2 * mib;
  time("`cudaMalloc`, a kernel and `cudaFree`, over 2 MiB, never the same size", "", 100,
       [&] { use_temporary(growing += 512); });
  time("`cudaMallocHost` and `cudaFreeHost`, 2 MiB", "", 10, [] {
    void* memory = nullptr;
    check(cudaMallocHost(&memory, 2 * mib));
    check(cudaFreeHost(memory));
  });
  int* const lasting = allocate(4 * kib);
  time("`cudaMalloc`, a kernel and `cudaFree`, 4 KiB, beside a lasting small array", "", 1000,
       [] { use_temporary(4 * kib); });
  check(cudaFree(lasting));
}

void time_large_copies() {
  std::vector<char> host(512 * mib, 1);
  int* const device = allocate(host.size());
  time("Pageable upload, 512 MiB", "4", 1,
       [&] { check(cudaMemcpy(device, host.data(), host.size(), cudaMemcpyHostToDevice)); });
  time("Pageable download, 512 MiB", "", 1,
       [&] { check(cudaMemcpy(host.data(), device, host.size(), cudaMemcpyDeviceToHost)); });
  check(cudaFree(device));
}

}  // namespace

int main(int argc, char** /*argv*/) {
  if (argc > 1) {
    use_temporary(4 * kib);
    return 0;
  }
  time_launches();
  time_allocations();
  time_large_copies();
}
