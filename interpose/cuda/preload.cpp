// Defines the entry points of the library that twinmem-run preloads ahead of a shared CUDA runtime.
#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "../run/launcher.hpp"

#include "handlers.hpp"

struct cudaGraphEdgeData_st;  // NOLINT(readability-identifier-naming): CUDA 12.3 added this type.

namespace twinmem::interpose {
namespace {

/// Returns the handle of a CUDA runtime that a plug-in has loaded, as Python modules do, or null. `RTLD_NEXT`
/// cannot find such a runtime, because it is not in the global scope.
void* find_locally_loaded_runtime() {
  const char* path = nullptr;
  const auto match = [](dl_phdr_info* object, std::size_t /*size*/, void* found) {
    if (std::string_view(object->dlpi_name).find("libcudart") == std::string_view::npos) return 0;
    *static_cast<const char**>(found) = object->dlpi_name;
    return 1;
  };
  return dl_iterate_phdr(match, static_cast<void*>(&path)) != 0 ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD)
                                                                : nullptr;
}

/// Returns the CUDA runtime's own function called `name`, or null if no runtime has it.
template <class Function>
Function* find_original(const char* name) {
  void* found = dlsym(RTLD_NEXT, name);
  if (void* const library = found == nullptr ? find_locally_loaded_runtime() : nullptr)
    found = dlsym(library, name);
  return reinterpret_cast<Function*>(found);
}

const CudaRuntime& runtime() {
  static const CudaRuntime functions = {
      find_original<cudaError_t(void**, std::size_t)>("cudaMalloc"),
      find_original<decltype(cudaFree)>("cudaFree"),
      find_original<decltype(cudaPeekAtLastError)>("cudaPeekAtLastError"),
      find_original<decltype(cudaGetLastError)>("cudaGetLastError"),
      find_original<decltype(cudaMemcpyAsync)>("cudaMemcpyAsync"),
      find_original<decltype(cudaStreamSynchronize)>("cudaStreamSynchronize"),
      find_original<decltype(cudaStreamIsCapturing)>("cudaStreamIsCapturing")};
  return functions;
}

[[gnu::destructor]] void warn_if_nothing_intercepted() {
  const char* const launched = std::getenv(launched_pid_variable);
  if (any_allocation_seen() || launched == nullptr || launched != std::to_string(getpid())) return;
  // The line bypasses the warning handler, whose objects may already have been destroyed.
  const std::string line = fmt::format(
      "twinmem-run: nothing was intercepted, since '{}' itself allocated nothing through a shared CUDA "
      "runtime. If it links the runtime statically, as nvcc does by default, link twinmem::interpose, or "
      "relink with -cudart shared\n",
      program_invocation_short_name);
  static_cast<void>(std::fputs(line.c_str(), stderr));
}

}  // namespace
}  // namespace twinmem::interpose

// NOLINTBEGIN(readability-identifier-naming,*-macro-usage,*-macro-parentheses,*-parameter-name)
#define INTERCEPT(name, parameters, arguments, handler)                                             \
  extern "C" TWINMEM_EXPORT cudaError_t name parameters {                                           \
    static auto* const function = twinmem::interpose::find_original<cudaError_t parameters>(#name); \
    if (function == nullptr) return cudaErrorSharedObjectSymbolNotFound;                            \
    const auto original = [&] { return function arguments; };                                       \
    const twinmem::interpose::InterceptedCall call(twinmem::interpose::runtime(), original);        \
    return twinmem::interpose::handler;                                                             \
  }
#include "calls.inc"
// NOLINTEND(readability-identifier-naming,*-macro-usage,*-macro-parentheses,*-parameter-name)
