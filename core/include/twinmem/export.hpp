#pragma once

#if __cplusplus < 202002L
#error "twinmem needs C++20: compile with -std=c++20, also under nvcc"
#endif

#define TWINMEM_EXPORT [[gnu::visibility("default")]]

/// Marks what kernels may call too.
#ifdef __CUDACC__
#define TWINMEM_PORTABLE __host__ __device__
#else
#define TWINMEM_PORTABLE
#endif

/// For a handle's type. nvcc would also warn of every assignment to one, so there only functions are marked.
#ifdef __CUDACC__
#define TWINMEM_HANDLE
#else
#define TWINMEM_HANDLE [[nodiscard]]
#endif
