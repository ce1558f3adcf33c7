#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include <twinmem/mpi/halo_plan.hpp>

#include "comm/calls.hpp"
#include "comm/communicator.hpp"

namespace twinmem::mpi::detail {

/// Directions are numbered in base 3, axis 0 lowest, so that opposites add up to 26.
inline constexpr std::size_t directions = 27;
inline constexpr std::size_t centre = 13;
inline constexpr std::array<std::size_t, 3> direction_strides = {1, 3, 9};

/// -1, 0 or 1.
constexpr int step_of(std::size_t direction, std::size_t axis) {
  return static_cast<int>(direction / direction_strides[axis] % 3) - 1;
}
constexpr std::size_t opposite(std::size_t direction) { return directions - 1 - direction; }

/// A rank's part of the grid.
struct Patch {
  Grid grid;
  std::size_t axes;
  std::array<int, directions> neighbours;  ///< `MPI_PROC_NULL` where nothing is exchanged
};

struct Topology {
  Patch own;
  std::array<std::array<int, 3>, directions> neighbour_cells;
  std::array<int, 3>
      faces_joined;  ///< on each axis, how many have a rank behind them, with ghosts or without
};

// Both are for use inside `collectively`, and throw unless all neighbours fit together.
Topology cartesian_topology(const Communicator& comm, const Grid& grid);
Topology custom_topology(const Communicator& comm, const Grid& grid, const std::vector<Neighbours>& axes);

}  // namespace twinmem::mpi::detail
