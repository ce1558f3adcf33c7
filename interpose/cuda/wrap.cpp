// Defines the entry points for a program that is linked with `--wrap`. The linker sends the program's calls
// of NAME to `__wrap_NAME`, and this file's calls of `__real_NAME` to the CUDA runtime.
#include "handlers.hpp"

struct cudaGraphEdgeData_st;  // NOLINT(readability-identifier-naming): CUDA 12.3 added this type.

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming,*-macro-usage,*-macro-parentheses)
// The declarations are weak, because an older runtime lacks some of these functions. A program that links
// such a runtime cannot call them either.
#define INTERCEPT(name, parameters, arguments, handler) \
  extern "C" [[gnu::weak, gnu::visibility("default")]] cudaError_t __real_##name parameters;
#include "calls.inc"
#undef INTERCEPT

// These are weak too, so that a program which uses only the driver's API, or only MPI, needs no CUDA runtime.
#pragma weak cudaPeekAtLastError
#pragma weak cudaGetLastError
#pragma weak cudaStreamSynchronize
#pragma weak cudaStreamIsCapturing

namespace {
constexpr twinmem::interpose::CudaRuntime runtime = {
    __real_cudaMalloc,      __real_cudaFree,       cudaPeekAtLastError,  cudaGetLastError,
    __real_cudaMemcpyAsync, cudaStreamSynchronize, cudaStreamIsCapturing};
}  // namespace

#define INTERCEPT(name, parameters, arguments, handler)                \
  extern "C" cudaError_t __wrap_##name parameters {                    \
    const auto original = [&] { return __real_##name arguments; };     \
    const twinmem::interpose::InterceptedCall call(runtime, original); \
    return twinmem::interpose::handler;                                \
  }
#include "calls.inc"
// NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming,*-macro-usage,*-macro-parentheses)
