// Implements `arrange_ranks` and `decompose`, apart from their calls to MPI.
#pragma once

#include <array>

#include <twinmem/mpi/grid.hpp>

namespace twinmem::mpi::detail {

/// Returns `ranks` with its zeros replaced, so that its product is `count`. Throws `Error` if that is
/// impossible. The domain must have been checked.
std::array<int, 3> choose_ranks(int count, const Domain& domain, const std::array<int, 3>& ranks);

/// Returns the patch of `rank`, in a grid of `ranks` whose last axis is the fastest.
Patch share_of(int rank, const Domain& domain, const std::array<int, 3>& ranks);

}  // namespace twinmem::mpi::detail
