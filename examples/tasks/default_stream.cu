// Shows three ways to order twinmem's copies with kernels that run on CUDA's default stream.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <exception>

#include <twinmem/twinmem.hpp>

namespace {

constexpr unsigned blocks = 4096, threads = 256, n = blocks * threads;

__device__ unsigned cell() { return (blockIdx.x * blockDim.x) + threadIdx.x; }
__global__ void twice(double* u) { u[cell()] *= 2; }
__global__ void add(double* u, const double* source) { u[cell()] += source[cell()]; }

twinmem::Array<double> make_ramp(const char* label) {
  twinmem::Array<double> ramp(n, {.label = label});
  for (unsigned i = 0; i < n; ++i) ramp[i] = i;
  return ramp;
}

void check(const char* way, const twinmem::Array<double>& u, double slope) {
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess)
    throw twinmem::Error(cudaGetErrorString(status));
  for (unsigned i = 0; i < n; ++i) {
    if (u[i] != slope * i) throw twinmem::Error("a value is wrong");
  }
  std::printf("%s: u[1000] = %g\n", way, u[1000]);
}

void with_no_stream() {
  twinmem::Array<double> u = make_ramp("u");
  u.to_device();
  twice<<<blocks, threads>>>(u.device_data());
  u.to_host();  // With no stream, the call waits for the kernel and for the copy.
  check("no stream", u, 2);
}

void on_the_default_stream() {
  const twinmem::Stream stream = cudaStreamLegacy;  // A literal 0 would mean "no stream".
  twinmem::Array<double> u = make_ramp("u");
  u.to_device(stream);
  twice<<<blocks, threads>>>(u.device_data());
  u.to_host(stream);
  stream.wait();  // The host waits only here.
  check("default stream", u, 2);
}

void on_two_streams() {
  const twinmem::OwnedStream copies;
  twinmem::Event uploaded;
  twinmem::Event computed;
  twinmem::Array<double> u = make_ramp("u");
  twinmem::Array<double> source = make_ramp("source");
  u.to_device(cudaStreamLegacy);
  twice<<<blocks, threads>>>(u.device_data());
  source.to_device(copies);  // This upload may overlap the kernel.
  uploaded.record(copies);
  uploaded.order(cudaStreamLegacy);  // The default stream waits for the upload.
  add<<<blocks, threads>>>(u.device_data(), source.device_data());
  computed.record(cudaStreamLegacy);
  computed.order(copies);  // The OwnedStream waits for both kernels.
  u.to_host(copies);
  copies.wait();
  check("two streams", u, 3);
}

}  // namespace

int main() try {
  if (twinmem::MemoryManager::instance().backend() != "cuda") throw twinmem::Error("this needs a GPU");
  with_no_stream();
  on_the_default_stream();
  on_two_streams();
} catch (const std::exception& error) {
  std::printf("default_stream: %s\n", error.what());
  return 1;
}
