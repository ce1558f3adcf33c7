// A program that links the driver, and knows nothing of twinmem. It allocates Views as Kokkos does, and tells
// the tool if there is one.
#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>

// NOLINTBEGIN(readability-identifier-naming): the double's header declares no functions
extern "C" CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device);
extern "C" CUresult cuCtxSetCurrent(CUcontext context);
extern "C" CUresult cuMemAlloc_v2(CUdeviceptr* memory, std::size_t bytes);
extern "C" CUresult cuMemFree_v2(CUdeviceptr memory);
// NOLINTEND(readability-identifier-naming)

struct SpaceHandle {
  std::array<char, 64> name;
};

/// With an argument, the program dies of a failed allocation in its last step.
int main(int argc, char** /*argv*/) {
  constexpr std::size_t bytes = 3 << 20U;
  CUcontext context = nullptr;
  if (cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS || cuCtxSetCurrent(context) != CUDA_SUCCESS)
    return 1;
  for (int step = 0; step < 10; ++step) {
    CUdeviceptr view = 0;
    if (cuMemAlloc_v2(&view, bytes) != CUDA_SUCCESS) return 2;
    if (const char* const tool = std::getenv("KOKKOS_TOOLS_LIBS")) {
      using Allocated = void(SpaceHandle, const char*, CUdeviceptr, std::uint64_t);
      void* const allocated = dlsym(dlopen(tool, RTLD_NOW), "kokkosp_allocate_data");
      if (allocated == nullptr) return 3;
      reinterpret_cast<Allocated*>(allocated)({"Cuda"}, "pressure", view, bytes);
    }
    if (CUdeviceptr more = 0; argc > 1 && step == 9 && cuMemAlloc_v2(&more, bytes << 20U) != CUDA_SUCCESS)
      std::_Exit(5);
    if (cuMemFree_v2(view) != CUDA_SUCCESS) return 4;
  }
}
