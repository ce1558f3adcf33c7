// The entry points of the library that twinmem-run loads ahead of a shared CUDA runtime.
#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "handlers.hpp"
#include "launch.hpp"

struct cudaGraphEdgeData_st;  // NOLINT(readability-identifier-naming): CUDA 12.3 brought it

namespace twinmem::interpose {
namespace {

/// A runtime that came with a plug-in, as Python's modules bring one, is in no global scope.
void* private_runtime() {
  const char* path = nullptr;
  const auto look = [](dl_phdr_info* object, std::size_t /*size*/, void* found) {
    if (std::string_view(object->dlpi_name).find("libcudart") == std::string_view::npos) return 0;
    *static_cast<const char**>(found) = object->dlpi_name;
    return 1;
  };
  return dl_iterate_phdr(look, static_cast<void*>(&path)) != 0 ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD)
                                                               : nullptr;
}

/// Null if no runtime has it.
template <class Function>
Function* real(const char* name) {
  void* found = dlsym(RTLD_NEXT, name);
  if (void* const library = found == nullptr ? private_runtime() : nullptr) found = dlsym(library, name);
  return reinterpret_cast<Function*>(found);
}

const Cuda& runtime() {
  static const Cuda functions = {real<cudaError_t(void**, std::size_t)>("cudaMalloc"),
                                 real<decltype(cudaFree)>("cudaFree"),
                                 real<decltype(cudaPeekAtLastError)>("cudaPeekAtLastError"),
                                 real<decltype(cudaGetLastError)>("cudaGetLastError"),
                                 real<decltype(cudaMemcpyAsync)>("cudaMemcpyAsync"),
                                 real<decltype(cudaStreamSynchronize)>("cudaStreamSynchronize"),
                                 real<decltype(cudaStreamIsCapturing)>("cudaStreamIsCapturing")};
  return functions;
}

[[gnu::destructor]] void report_idleness() {
  const char* const launched = std::getenv(launched_process);
  if (any_allocation_seen() || launched == nullptr || launched != std::to_string(getpid())) return;
  // Not through the warning handler, whose objects may have been destroyed by now.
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
#define INTERCEPT(name, parameters, arguments, handler)                                    \
  extern "C" TWINMEM_EXPORT cudaError_t name parameters {                                  \
    static auto* const function = twinmem::interpose::real<cudaError_t parameters>(#name); \
    if (function == nullptr) return cudaErrorSharedObjectSymbolNotFound;                   \
    const auto original = [&] { return function arguments; };                              \
    const twinmem::interpose::Call call(twinmem::interpose::runtime(), original);          \
    return twinmem::interpose::handler;                                                    \
  }
#include "calls.inc"
// NOLINTEND(readability-identifier-naming,*-macro-usage,*-macro-parentheses,*-parameter-name)
