/* It can allocate exactly where there is a device. */
#include <cuda_runtime_api.h>
#include <stddef.h>

int main(void) {
  int devices = 0;
  void* memory = NULL;
  const cudaError_t found = cudaGetDeviceCount(&devices);
  if (cudaMalloc(&memory, 100) != cudaSuccess) return found == cudaSuccess;
  return cudaFree(memory) != cudaSuccess;
}
