// Lets OpenACC and OpenMP offload use twinmem's mirrors. The program links their runtime, and twinmem does
// not.
#pragma once

#include <twinmem/export.hpp>
#include <twinmem/stream.hpp>
#include <twinmem/types.hpp>

namespace twinmem {

/// Returns the program's OpenACC runtime, for `make_present` and `AllocOptions::present`. If you adopt an
/// array with that option and the runtime has already mapped it, twinmem uses the runtime's device copy;
/// release the array before its data region ends. Throws `Error` if the program has no OpenACC runtime.
TWINMEM_EXPORT const Directives* openacc();
/// Returns the program's OpenMP offload runtime, for `make_present` and `AllocOptions::present`. If you adopt
/// an array with that option and the runtime has already mapped it, twinmem uses the runtime's device copy;
/// release the array before its data region ends. Throws `Error` if the program has no OpenMP offload
/// runtime.
TWINMEM_EXPORT const Directives* openmp();

/// Maps the block at `ptr` in the runtime `directives`, so that `present` and `map` clauses find its mirror
/// on the calling thread's device. The mapping ends when the block is released or resized, and the mirror is
/// not evicted until then. The call copies nothing, and does not block, except to restore an evictable
/// mirror. A second call does nothing.
///
/// Throws `InvalidPointer` unless `ptr` is in a block with two sides. Throws `Error` if the runtime's regions
/// run where the mirror is not, or if the runtime has mapped the array elsewhere.
TWINMEM_EXPORT void make_present(const void* ptr, const Directives* directives);

/// Returns the CUDA stream that `async(queue)` uses on the calling thread's device. `acc_async_noval` is the
/// queue of a bare `async`. The result is "no stream" for `acc_async_sync`, and if regions run on the host.
/// Throws `Error` for any other negative queue, or if the program has no OpenACC runtime.
TWINMEM_EXPORT Stream openacc_stream(int queue);

}  // namespace twinmem
