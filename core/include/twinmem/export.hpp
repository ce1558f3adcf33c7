// Defines the macros that twinmem's headers put on their declarations.
#pragma once

#if __cplusplus < 202002L
#error \
    "twinmem's C++ headers need C++20. Compile this file with -std=c++20, or use the C header <twinmem/twinmem.h>."
// Compilers go on after #error, and print hundreds of errors. A missing header stops them here.
#include <twinmem needs C++20>
#endif

/// Marks a name that the shared libraries export.
#define TWINMEM_EXPORT [[gnu::visibility("default")]]

/// Marks a function that both the host and kernels may call.
#ifdef __CUDACC__
#define TWINMEM_PORTABLE __host__ __device__
#else
#define TWINMEM_PORTABLE
#endif

/// Marks a handle type whose values must not be discarded. The macro is empty under nvcc, which would warn at
/// every assignment to such a type.
#ifdef __CUDACC__
#define TWINMEM_HANDLE
#else
#define TWINMEM_HANDLE [[nodiscard]]
#endif
