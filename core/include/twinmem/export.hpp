#pragma once

#define TWINMEM_EXPORT [[gnu::visibility("default")]]

/// Marks what kernels may call too.
#ifdef __CUDACC__
#define TWINMEM_PORTABLE __host__ __device__
#else
#define TWINMEM_PORTABLE
#endif
