// The entry points for a program that is linked with --wrap, which sends its calls of NAME to __wrap_NAME,
// and ours of __real_NAME to the runtime.
#include "handlers.hpp"

struct cudaGraphEdgeData_st;  // NOLINT(readability-identifier-naming): CUDA 12.3 brought it

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming,*-macro-usage,*-macro-parentheses)
// They are weak, because an older runtime lacks some. The program cannot call those either.
#define INTERCEPT(name, parameters, arguments, handler) \
  extern "C" [[gnu::weak, gnu::visibility("default")]] cudaError_t __real_##name parameters;
#include "calls.inc"
#undef INTERCEPT

namespace {
constexpr twinmem::interpose::Cuda runtime = {
    __real_cudaMalloc,      __real_cudaFree,       cudaPeekAtLastError,  cudaGetLastError,
    __real_cudaMemcpyAsync, cudaStreamSynchronize, cudaStreamIsCapturing};
}  // namespace

#define INTERCEPT(name, parameters, arguments, handler)            \
  extern "C" cudaError_t __wrap_##name parameters {                \
    const auto original = [&] { return __real_##name arguments; }; \
    const twinmem::interpose::Call call(runtime, original);        \
    return twinmem::interpose::handler;                            \
  }
#include "calls.inc"
// NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming,*-macro-usage,*-macro-parentheses)
