#pragma once

#include <mpi.h>

#include <array>
#include <optional>
#include <vector>

#include <twinmem/mpi/grid.hpp>
#include <twinmem/mpi/plan.hpp>
#include <twinmem/types.hpp>

namespace twinmem::mpi {

/// The ranks across the two faces of one axis.
struct Neighbours {
  int lower = MPI_PROC_NULL;  ///< `MPI_PROC_NULL` at a wall
  int upper = MPI_PROC_NULL;  ///< `MPI_PROC_NULL` at a wall
};

/// Halo exchange on a structured grid. Ghosts with no neighbour behind them are left alone, unless the field
/// has a `boundary` there.
class TWINMEM_EXPORT HaloPlan : public Plan {
 public:
  /// Collective. Throws `Error` on every rank if the communicator is not Cartesian, or neighbours' grids do
  /// not fit together. A rank that passes `MPI_COMM_NULL` gets a plan that does nothing.
  HaloPlan(MPI_Comm cartesian, const Grid& grid, const PlanOptions& options = {});

  /// For any communicator, with one entry for each axis. The plan finds the diagonal neighbours.
  HaloPlan(MPI_Comm comm, const Grid& grid, const std::vector<Neighbours>& axes,
           const PlanOptions& options = {});

  /// The owned cells that a stencil of radius `depth` can update before the exchange ends, in the indices of
  /// a dense cell-centred field. By default `depth` is every ghost layer.
  Box interior(std::optional<int> depth = {}) const;

  /// The other owned cells, as boxes that do not overlap.
  std::vector<Box> shell(std::optional<int> depth = {}) const;

  /// Exchanges global ids on the device and checks every ghost. Collective; throws on every rank if one is
  /// wrong.
  void self_test();
};

}  // namespace twinmem::mpi
