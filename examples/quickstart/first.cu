#include <cstdio>

#include <twinmem/twinmem.hpp>

__global__ void twice(double* u) { u[threadIdx.x] *= 2; }

int main() {
  twinmem::Array<double> u(256);  // a pinned host array, and its mirror on the device
  for (double& value : u) value = 21;
  u.to_device();
  twice<<<1, 256>>>(u.device_data());
  if (cudaGetLastError() != cudaSuccess) return 1;  // the launch fails if there is no GPU
  u.to_host();                                      // waits for the kernel, and downloads
  std::printf("%g\n", u[0]);                        // 42
}
