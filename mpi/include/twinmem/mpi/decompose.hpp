// Declares the calls that cut a domain into one patch for each rank.
#pragma once

#include <mpi.h>

#include <array>

#include <twinmem/export.hpp>
#include <twinmem/mpi/grid.hpp>

namespace twinmem::mpi {

/// Returns the number of ranks along each axis of `domain`, for `count` ranks in all. The entries of `ranks`
/// that are not zero are kept. twinmem chooses the others so that the fewest ranks are empty, and then so
/// that the largest patch with its ghosts is smallest. Throws `Error` if `count` ranks cannot be arranged
/// like that.
TWINMEM_EXPORT std::array<int, 3> arrange_ranks(int count, const Domain& domain,
                                                std::array<int, 3> ranks = {});

/// Returns this rank's share of `domain`, with the ranks of `comm` arranged as `arrange_ranks` does for
/// `ranks`. Along an axis, the shares differ by at most one cell, and may be empty. Ranks are placed as
/// `MPI_Cart_create` places them without reordering. The call sends no message, so give every rank the same
/// arguments. Throws `Error` if the domain is invalid or the ranks cannot be arranged as asked.
TWINMEM_EXPORT Patch decompose(MPI_Comm comm, const Domain& domain, std::array<int, 3> ranks = {});

}  // namespace twinmem::mpi
