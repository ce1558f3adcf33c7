#include "topology.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <string>

#include "comm/discovery.hpp"
#include "pattern.hpp"

namespace twinmem::mpi::detail {
namespace {

std::size_t moved_axes(std::size_t direction) {
  std::size_t count = 0;
  for (std::size_t axis = 0; axis < 3; ++axis) count += step_of(direction, axis) != 0 ? 1U : 0U;
  return count;
}

std::size_t face(std::size_t axis, int step) {
  return step < 0 ? centre - direction_strides[axis] : centre + direction_strides[axis];
}

std::string name_of(std::size_t direction) {
  return fmt::format("({}, {}, {})", step_of(direction, 0), step_of(direction, 1), step_of(direction, 2));
}

Patch lone_patch(Grid grid, std::size_t axes) {
  for (std::size_t axis = axes; axis < 3; ++axis) {
    grid.cells[axis] = 1;
    grid.ghost[axis] = 0;
  }
  Patch patch = {grid, axes, {}};
  patch.neighbours.fill(MPI_PROC_NULL);
  return patch;
}

ByRank<Patch> tell_neighbours(const Communicator& comm, const Patch& patch) {
  ByRank<Patch> letters;
  for (const int rank : patch.neighbours) {
    if (rank != MPI_PROC_NULL) letters[rank] = {patch};
  }
  return deliver(comm, letters);
}

std::string own_problem(const Patch& patch) {
  const Grid& grid = patch.grid;
  double values = 1;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const double extent = grid.cells[axis] + (2.0 * grid.ghost[axis]);
    values *= extent;
    if (extent >= INT_MAX || values > static_cast<double>(max_field_bytes)) {
      return fmt::format(
          "{} x {} x {} cells with {}, {} and {} ghost layers are beyond the limits of 2^31 values on an "
          "axis and 2^44 in all",
          grid.cells[0], grid.cells[1], grid.cells[2], grid.ghost[0], grid.ghost[1], grid.ghost[2]);
    }
    if (grid.cells[axis] < 0 || grid.ghost[axis] < 0) {
      return fmt::format("axis {} has {} cells and {} ghosts; neither can be negative", axis,
                         grid.cells[axis], grid.ghost[axis]);
    }
    const bool exchanged =
        patch.neighbours[face(axis, -1)] != MPI_PROC_NULL || patch.neighbours[face(axis, 1)] != MPI_PROC_NULL;
    if (exchanged && grid.ghost[axis] > grid.cells[axis]) {
      return fmt::format("axis {} has {} ghost layers but only {} owned cells; use fewer ranks on that axis",
                         axis, grid.ghost[axis], grid.cells[axis]);
    }
  }
  return {};
}

std::string misfit(const Patch& own, std::size_t direction, const Patch* theirs, int own_rank) {
  const int rank = own.neighbours[direction];
  if (theirs == nullptr || theirs->neighbours[opposite(direction)] != own_rank) {
    return fmt::format(
        "rank {} is the neighbour towards {}, but does not have this rank as its neighbour towards {}", rank,
        name_of(direction), name_of(opposite(direction)));
  }
  if (theirs->grid.corners != own.grid.corners) {
    return fmt::format("corners is {}, but {} on rank {}", own.grid.corners, theirs->grid.corners, rank);
  }
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (theirs->grid.ghost[axis] != own.grid.ghost[axis]) {
      return fmt::format("axis {} has {} ghost layers, but {} on rank {}", axis, own.grid.ghost[axis],
                         theirs->grid.ghost[axis], rank);
    }
    if (step_of(direction, axis) == 0 && theirs->grid.cells[axis] != own.grid.cells[axis]) {
      return fmt::format("the face shared with rank {} has {} cells along axis {}, but {} on that rank", rank,
                         own.grid.cells[axis], axis, theirs->grid.cells[axis]);
    }
  }
  return {};
}

/// Checks the patch against its neighbours', and then forgets those with which nothing is exchanged.
Topology settle(const Communicator& comm, const Patch& patch) {
  const ByRank<Patch> others = tell_neighbours(comm, patch);
  Topology topology = {patch, {}, {}};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    for (const int step : {-1, 1})
      topology.faces_joined[axis] += patch.neighbours[face(axis, step)] != MPI_PROC_NULL ? 1 : 0;
  }
  std::string problem = own_problem(patch);
  for (std::size_t direction = 0; direction < directions && problem.empty(); ++direction) {
    int& rank = topology.own.neighbours[direction];
    if (rank == MPI_PROC_NULL) continue;
    const auto found = others.find(rank);
    problem = misfit(patch, direction, found == others.end() ? nullptr : found->second.data(), comm.rank);
    if (!problem.empty()) break;
    topology.neighbour_cells[direction] = found->second.front().grid.cells;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (step_of(direction, axis) != 0 && patch.grid.ghost[axis] == 0) rank = MPI_PROC_NULL;
    }
    if (!patch.grid.corners && moved_axes(direction) > 1) rank = MPI_PROC_NULL;
  }
  if (!problem.empty()) throw Error(problem);
  return topology;
}

/// A diagonal neighbour is a face neighbour's neighbour, by whichever path exists.
void find_diagonals(Patch& patch, std::size_t moves, const ByRank<Patch>& others) {
  for (std::size_t direction = 0; direction < directions; ++direction) {
    for (std::size_t axis = 0; axis < 3 && moved_axes(direction) == moves; ++axis) {
      const int step = step_of(direction, axis);
      if (step == 0 || patch.neighbours[direction] != MPI_PROC_NULL) continue;
      const auto through = others.find(patch.neighbours[face(axis, step)]);
      if (through == others.end()) continue;
      patch.neighbours[direction] = through->second.front().neighbours[direction + centre - face(axis, step)];
    }
  }
}

}  // namespace

Topology cartesian_topology(const Communicator& comm, const Grid& grid) {
  int kind = MPI_UNDEFINED;
  int axes = 0;
  MPI_Topo_test(comm.handle, &kind);
  if (kind == MPI_CART) MPI_Cartdim_get(comm.handle, &axes);
  if (axes < 1 || axes > 3) {
    throw Error(
        "twinmem: HaloPlan needs a Cartesian communicator of 1 to 3 dimensions; make one with "
        "MPI_Cart_create, or pass the neighbours' ranks");
  }
  std::array<int, 3> sizes = {1, 1, 1};
  std::array<int, 3> periodic = {};
  std::array<int, 3> here = {};
  check(MPI_Cart_get(comm.handle, axes, sizes.data(), periodic.data(), here.data()), "MPI_Cart_get");

  Patch patch = lone_patch(grid, static_cast<std::size_t>(axes));
  for (std::size_t direction = 0; direction < directions; ++direction) {
    std::array<int, 3> there = {};
    bool exists = direction != centre;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      there[axis] = here[axis] + step_of(direction, axis);
      exists = exists && (periodic[axis] != 0 || (there[axis] >= 0 && there[axis] < sizes[axis]));
    }
    if (exists)
      check(MPI_Cart_rank(comm.handle, there.data(), &patch.neighbours[direction]), "MPI_Cart_rank");
  }
  return settle(comm, patch);
}

Topology custom_topology(const Communicator& comm, const Grid& grid, const std::vector<Neighbours>& axes) {
  Patch patch = lone_patch(grid, std::min<std::size_t>(axes.size(), 3));
  std::string problem;
  if (axes.size() > 3)
    problem = fmt::format("neighbours were given for {} axes; a grid has at most 3", axes.size());
  for (std::size_t axis = 0; axis < patch.axes; ++axis) {
    for (const auto& [step, rank] : {std::pair(-1, axes[axis].lower), std::pair(1, axes[axis].upper)}) {
      patch.neighbours[face(axis, step)] = rank;
      if (rank != MPI_PROC_NULL && (rank < 0 || rank >= comm.size)) {
        problem = fmt::format(
            "a neighbour on axis {} is {}, which is not one of {} ranks; for none use MPI_PROC_NULL", axis,
            rank, comm.size);
      }
    }
  }
  if (!problem.empty()) throw Error(problem);
  for (const std::size_t moves : {2U, 3U}) {
    const ByRank<Patch> others = tell_neighbours(comm, patch);
    if (grid.corners) find_diagonals(patch, moves, others);
  }
  return settle(comm, patch);
}

}  // namespace twinmem::mpi::detail
