// A program that knows nothing of twinmem. It allocates a View as Kokkos does, and tells the tool if there is
// one.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>

struct SpaceHandle {
  std::array<char, 64> name;
};

int main() {
  constexpr std::size_t bytes = 3 << 20U;
  void* view = nullptr;
  if (cudaMalloc(&view, bytes) != cudaSuccess) return 1;
  if (const char* const tool = std::getenv("KOKKOS_TOOLS_LIBS")) {
    using Allocated = void(SpaceHandle, const char*, const void*, std::uint64_t);
    void* const allocated = dlsym(dlopen(tool, RTLD_NOW), "kokkosp_allocate_data");
    if (allocated == nullptr) return 2;
    reinterpret_cast<Allocated*>(allocated)({"Cuda"}, "pressure", view, bytes);
  }
  return cudaFree(view) == cudaSuccess ? 0 : 3;
}
