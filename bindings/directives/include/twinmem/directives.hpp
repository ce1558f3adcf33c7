// OpenACC and OpenMP offload on twinmem's mirrors. The program links their runtime; twinmem does not.
#pragma once

#include <twinmem/export.hpp>
#include <twinmem/stream.hpp>
#include <twinmem/types.hpp>

namespace twinmem {

/// For `make_present` and `AllocOptions::present`. An array that is adopted with that option, and that the
/// runtime has mapped already, makes a pair with the runtime's own mirror: release it before that goes.
/// They throw `Error` if the program has no such runtime.
TWINMEM_EXPORT const Directives* openacc();
/// As `openacc`, for OpenMP offload.
TWINMEM_EXPORT const Directives* openmp();

/// From now on, `present` and `map` clauses find the mirror of the block at `ptr`, on the calling thread's
/// device. That ends when the block is released or resized, and it is not evicted until then. Nothing is
/// copied, except to restore an evictable mirror. A second call does nothing.
///
/// Throws `InvalidPointer` if there is no block with two sides. Throws `Error` if the runtime's regions run
/// where the mirror is not, or if it has mapped the array elsewhere.
TWINMEM_EXPORT void make_present(const void* ptr, const Directives* directives);

/// The stream under `async(queue)`, on the calling thread's device. `acc_async_noval` is the queue of a bare
/// `async`. It is "no stream" for `acc_async_sync`, and where regions run on the host.
TWINMEM_EXPORT Stream openacc_stream(int queue);

}  // namespace twinmem
