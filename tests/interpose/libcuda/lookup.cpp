// Defines `cuGetProcAddress`, for the versions that cudaTypedefs.h lists.
#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <string>
#include <string_view>

#undef cuGetProcAddress

namespace {

struct Version {
  std::string_view name;
  int since;
  const char* suffix;
  bool is_per_thread = false;
};

/// A function that has no row has one version, and no suffix.
constexpr std::array<Version, 15> oldest_first = {{{"cuGetProcAddress", 11030, ""},
                                                   {"cuGetProcAddress", 12000, "_v2"},
                                                   {"cuMemAlloc", 3020, "_v2"},
                                                   {"cuMemAlloc", 14000, "_v3"},
                                                   {"cuMemAllocPitch", 3020, "_v2"},
                                                   {"cuMemFree", 3020, "_v2"},
                                                   {"cuMemGetInfo", 3020, "_v2"},
                                                   {"cuMemGetAddressRange", 3020, "_v2"},
                                                   {"cuMemcpyHtoD", 3020, "_v2"},
                                                   {"cuMemcpyDtoH", 3020, "_v2"},
                                                   {"cuMemcpyAsync", 4000, ""},
                                                   {"cuMemcpyAsync", 7000, "_ptsz", true},
                                                   {"cuCtxCreate", 3020, "_v2"},
                                                   {"cuCtxDestroy", 4000, "_v2"},
                                                   {"cuStreamBeginCapture", 10010, "_v2"}}};

/// The real driver does not call `dlsym` here, so this function passes over a preloaded one.
void* exported(const std::string& symbol) {
  static auto* const libc_dlsym =
      reinterpret_cast<decltype(&dlsym)>(dlsym(dlopen("libdl.so.2", RTLD_LAZY), "dlsym"));
  static void* const own = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return libc_dlsym(own, symbol.c_str());
}

CUresult look_up(const char* name, void** function, int version, cuuint64_t flags) {
  const char* suffix = "";
  for (const Version& known : oldest_first) {
    if (known.name == name && known.since <= version &&
        (!known.is_per_thread || flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM))
      suffix = known.suffix;
  }
  *function = exported(std::string(name) + suffix);
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] CUresult cuGetProcAddress(const char* name, void** function,
                                                                    int version, cuuint64_t flags) {
  return look_up(name, function, version, flags);
}

extern "C" [[gnu::visibility("default")]] CUresult cuGetProcAddress_v2(
    const char* name, void** function, int version, cuuint64_t flags,
    CUdriverProcAddressQueryResult* /*status*/) {
  return look_up(name, function, version, flags);
}
// NOLINTEND(readability-identifier-naming)
