// Declares `HaloPlan`, the halo exchange for a structured grid with one box of cells on each rank.
#pragma once

#include <mpi.h>

#include <array>
#include <optional>
#include <vector>

#include <twinmem/mpi/grid.hpp>
#include <twinmem/mpi/plan.hpp>
#include <twinmem/types.hpp>

namespace twinmem::mpi {

/// Names the ranks across the two faces of one axis.
struct Neighbours {
  int lower = MPI_PROC_NULL;  ///< `lower` is `MPI_PROC_NULL` at the lower wall.
  int upper = MPI_PROC_NULL;  ///< `upper` is `MPI_PROC_NULL` at the upper wall.
};

/// Exchanges halos on a structured grid. Ghosts that no neighbour owns are left unchanged, unless the field
/// has a `boundary` there.
class TWINMEM_EXPORT HaloPlan : public Plan {
 public:
  /// Makes a plan for the Cartesian communicator `cartesian`, in which this rank has the cells and ghosts of
  /// `grid`. `options` selects the transport and the timeout. The call is collective, and throws `Error` on
  /// every rank if the communicator is not Cartesian, or if the grids of neighbours do not match. A rank that
  /// passes `MPI_COMM_NULL` gets a plan that does nothing.
  HaloPlan(MPI_Comm cartesian, const Grid& grid, const PlanOptions& options = {});

  /// Makes a plan for any communicator `comm`, in which this rank has the cells and ghosts of `grid`. `axes`
  /// has this rank's two face neighbours on each axis, from which the plan finds the diagonal neighbours.
  /// `options` selects the transport and the timeout. The call is collective, and throws `Error` on every
  /// rank if the grids of neighbours do not match.
  HaloPlan(MPI_Comm comm, const Grid& grid, const std::vector<Neighbours>& axes,
           const PlanOptions& options = {});

  /// Returns the owned cells that a stencil of radius `depth` can update before the exchange ends, in the
  /// indices of a dense cell-centred field. By default `depth` covers every ghost layer.
  Box interior(std::optional<int> depth = {}) const;

  /// Returns the owned cells that are not in `interior(depth)`, as boxes that do not overlap.
  std::vector<Box> shell(std::optional<int> depth = {}) const;

  /// Exchanges global ids on the device and checks every ghost. The call is collective, and throws on every
  /// rank if a ghost is wrong.
  void self_test();
};

}  // namespace twinmem::mpi
